package docker

import (
	"baton/internal/executor"
	"baton/internal/filetree"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
)

// bundle is a program of this machine, placed where containers see it.
type bundle struct {
	// plain starts it with the image's own libraries. carried starts it with this machine's, so in any image; it is nil for a static program.
	plain, carried []string
}

func (e *Executor) toolsDir() string { return filepath.Join(e.host.WorkDir, "tools") }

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
	names := map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_ARM: "arm", elf.EM_386: "386", elf.EM_PPC64: "ppc64le", elf.EM_S390: "s390x", elf.EM_RISCV: "riscv64"}
	return names[file.Machine], loader, nil
}

// bundleOf places a program, with the libraries that it needs, in the folder that containers mount.
func (e *Executor) bundleOf(ctx context.Context, program, name string) (bundle, error) {
	return e.bundles.Do(ctx, program, func() (b bundle, err error) {
		folder := fmt.Sprintf("%s-%.4x", name, sha256.Sum256([]byte(program)))
		dir, inside := filepath.Join(e.toolsDir(), folder), path.Join(toolsMount, folder)
		b.plain = []string{path.Join(inside, name)}
		if err := cmp.Or(os.MkdirAll(dir, 0o755), os.Chmod(e.toolsDir(), 0o755), os.Chmod(dir, 0o755), expose(program, filepath.Join(dir, name))); err != nil {
			return b, err
		}
		_, loader, _ := readELF(program)
		if loader == "" || runtime.GOOS != "linux" {
			return b, nil
		}
		resolved, _ := filepath.EvalSymlinks(program)
		listed, listErr := exec.CommandContext(e.lifetime, loader, "--list", resolved).Output()
		if listErr != nil {
			return b, nil //nolint:nilerr // it is for another machine, and may still run in its own images
		}
		err = expose(loader, filepath.Join(dir, "loader"))
		for _, library := range regexp.MustCompile(`(?m)^\s*([^\s/]+) => (/.*) \(0x`).FindAllStringSubmatch(string(listed), -1) {
			err = cmp.Or(err, expose(library[2], filepath.Join(dir, library[1])))
		}
		b.carried = []string{path.Join(inside, "loader"), "--library-path", inside, b.plain[0]}
		return b, err
	})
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
	return "", false, mistake("", fmt.Sprintf("in Baton's source run CGO_ENABLED=0 GOOS=linux GOARCH=%s go build -o %s ./cmd/baton, or name such a build with --agent", arch, beside),
		"The container needs a static build of Baton for linux/%s as its agent, and %s is not one", arch, candidates[0])
}

// agentFor returns the words that start `baton agent` in an image.
func (e *Executor) agentFor(ctx context.Context, in image, log func(string)) ([]string, error) {
	program, static, err := FindAgent(e.Agent, in.arch)
	if err != nil {
		return nil, err
	}
	b, err := e.bundleOf(ctx, program, "baton")
	if static {
		return append(slices.Clone(b.plain), "agent"), err
	}
	if _, said := e.adopted.LoadOrStore(program, nil); !said {
		log("This Baton is not a static build, so its libraries go into containers with it. CGO_ENABLED=0 builds one that is.")
	}
	if err == nil && b.carried == nil {
		err = errors.New("cannot list the libraries of " + program)
	}
	return append(slices.Clone(b.carried), "agent"), err
}

// Adopt tries Node, the one program that jobs ask for, with the image's libraries and then with this machine's.
func (b *box) Adopt(ctx context.Context, program string) ([]string, error) {
	key := [2]string{b.image.id, program}
	if known, ok := b.owner.adopted.Load(key); ok {
		words, _ := known.([]string)
		return words, nil
	}
	bundled, err := b.owner.bundleOf(ctx, program, "node")
	if err != nil {
		return nil, err
	}
	for _, words := range [][]string{bundled.plain, bundled.carried} {
		if words != nil && b.starts(ctx, words) {
			b.owner.adopted.Store(key, words)
			return words, nil
		}
	}
	return nil, cmp.Or(context.Cause(ctx), b.gone(ctx), executor.ErrNotFound)
}

func (b *box) starts(ctx context.Context, words []string) bool {
	process, err := b.Start(ctx, executor.Command{Program: words[0], Args: append(slices.Clone(words[1:]), "-e", ""), Dir: "/", Stdout: discard{}, Stderr: discard{}})
	return err == nil && (<-process.Exited()).Code == 0
}

type discard struct{}

func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) Close() error                { return nil }
