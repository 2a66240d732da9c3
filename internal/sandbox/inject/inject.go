// Package inject makes programs of this machine, the agent and Node, runnable in any image.
package inject

import (
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// Bundle is a program with the libraries that it needs, in a folder of their own.
type Bundle struct {
	Folder, Name string
	// Dynamic is false for a static program, which has no libraries.
	Dynamic bool
}

// Place makes a bundle under dir.
func Place(ctx context.Context, program, name, dir string) (Bundle, error) {
	b := Bundle{Folder: fmt.Sprintf("%s-%.4x", name, sha256.Sum256([]byte(program))), Name: name}
	own := filepath.Join(dir, b.Folder)
	if err := cmp.Or(os.MkdirAll(own, 0o755), os.Chmod(dir, 0o755), os.Chmod(own, 0o755), expose(program, filepath.Join(own, name))); err != nil {
		return b, err
	}
	_, loader, _ := readELF(program)
	if loader == "" || runtime.GOOS != "linux" {
		return b, nil
	}
	resolved, _ := filepath.EvalSymlinks(program)
	listed, listErr := exec.CommandContext(ctx, loader, "--list", resolved).Output()
	if listErr != nil {
		return b, nil //nolint:nilerr // it is for another machine, and may still run in its own images
	}
	err := expose(loader, filepath.Join(own, "loader"))
	for _, library := range regexp.MustCompile(`(?m)^\s*([^\s/]+) => (/.*) \(0x`).FindAllStringSubmatch(string(listed), -1) {
		err = cmp.Or(err, expose(library[2], filepath.Join(own, library[1])))
	}
	b.Dynamic = true
	return b, err
}

// plain starts it with the image's own libraries, where the folder above the bundle is mounted at root.
func (b Bundle) plain(root string) []string { return []string{path.Join(root, b.Folder, b.Name)} }

// carried starts it with this machine's, and so in any image.
func (b Bundle) carried(root string) []string {
	if !b.Dynamic {
		return b.plain(root)
	}
	return append([]string{path.Join(root, b.Folder, "loader"), "--library-path", path.Join(root, b.Folder)}, b.plain(root)...)
}

// Agent returns the words that start `baton agent`, for a bundle of Baton.
func (b Bundle) Agent(root string) []string { return append(b.carried(root), "agent") }

// Try returns the words that start a bundle of Node in a container, or nil.
func (b Bundle) Try(ctx context.Context, root string, start func(context.Context, sandbox.Command) (sandbox.Process, error)) []string {
	for _, words := range slices.CompactFunc([][]string{b.plain(root), b.carried(root)}, slices.Equal) {
		process, err := start(ctx, sandbox.Command{
			Program: words[0],
			Args:    append(slices.Clone(words[1:]), "-e", ""),
			Dir:     "/",
			Stdout:  sandbox.Discard{},
			Stderr:  sandbox.Discard{},
		})
		if err == nil && (<-process.Exited()).Code == 0 {
			return words
		}
	}
	return nil
}

// LoadedSize is how much of a program's file the kernel maps. What follows is for debuggers.
func LoadedSize(program string) (size int64, err error) {
	file, err := elf.Open(program)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	for _, segment := range file.Progs {
		size = max(size, int64(segment.Off+segment.Filesz))
	}
	return size, nil
}

// RunnerArch is the RUNNER_ARCH of an architecture as Go spells it.
func RunnerArch(arch string) string {
	return cmp.Or(map[string]string{"amd64": "X64", "386": "X86"}[arch], strings.ToUpper(arch))
}

// readELF returns a Linux program's architecture, as Go and Docker spell it, and its loader if it has one.
func readELF(program string) (arch, loader string, err error) {
	file, err := elf.Open(program)
	if err != nil {
		return "", "", err
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(segment.Open())
			loader = string(bytes.TrimRight(name, "\x00"))
		}
	}
	names := map[elf.Machine]string{
		elf.EM_X86_64:  "amd64",
		elf.EM_AARCH64: "arm64",
		elf.EM_ARM:     "arm",
		elf.EM_386:     "386",
		elf.EM_PPC64:   "ppc64le",
		elf.EM_S390:    "s390x",
		elf.EM_RISCV:   "riscv64",
	}
	return names[file.Machine], loader, nil
}

// expose makes a file runnable by any user under a new name, by a hard link if that will do.
func expose(from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	if info, err := os.Stat(from); err == nil && info.Mode().Perm()&0o555 == 0o555 && os.Link(from, to) == nil {
		return nil
	}
	return cmp.Or(filetree.CopyFile(from, to), os.Chmod(to, 0o755))
}

// FindAgent returns the build of Baton that can run in containers of an architecture, and whether it is static.
func FindAgent(given, arch string) (program string, static bool, err error) {
	self, _ := os.Executable()
	beside := filepath.Join(filepath.Dir(self), "baton-linux-"+arch)
	candidates := []string{self, beside}
	if given != "" {
		candidates = []string{given}
	}
	for _, candidate := range candidates {
		if built, loader, err := readELF(candidate); err == nil && built == arch {
			if loader == "" {
				return candidate, true, nil
			} else if runtime.GOOS == "linux" && runtime.GOARCH == arch {
				program = cmp.Or(program, candidate)
			}
		}
	}
	if program != "" {
		return program, false, nil
	}
	return "", false, &result.Fault{
		Cause:   result.CauseConfig,
		Message: fmt.Sprintf("The container needs a static build of Baton for linux/%s as its agent, and %s is not one", arch, candidates[0]),
		Advice:  fmt.Sprintf("put that of a release at %s, or name one with --agent; in Baton's source, CGO_ENABLED=0 GOOS=linux GOARCH=%s go build ./cmd/baton makes one", beside, arch),
	}
}
