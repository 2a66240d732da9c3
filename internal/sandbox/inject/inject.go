// Package inject makes programs of this machine runnable in any image. Baton injects two: its agent, and Node.
package inject

import (
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
)

const (
	// forEveryone lets any user read and run a file, or enter a folder.
	forEveryone = 0o755
	// loaderName is what a bundle calls this machine's dynamic loader.
	loaderName = "loader"
)

// Bundle is a program with the libraries that it needs, in a folder of their own.
type Bundle struct {
	Folder, Name string
	// Dynamic is false for a static program, which has no libraries.
	Dynamic bool
}

// Place makes a bundle of a program in a folder under dir. The program is called name there.
func Place(ctx context.Context, program, name, dir string) (Bundle, error) {
	b := Bundle{Folder: fmt.Sprintf("%s-%.4x", name, sha256.Sum256([]byte(program))), Name: name}
	folder := filepath.Join(dir, b.Folder)
	if err := os.MkdirAll(folder, forEveryone); err != nil {
		return b, err
	}
	// The umask must not keep a container's user out.
	for _, made := range []string{dir, folder} {
		if err := os.Chmod(made, forEveryone); err != nil {
			return b, err
		}
	}
	if err := expose(program, filepath.Join(folder, name)); err != nil {
		return b, err
	}

	_, loader, _ := readELF(program)
	if loader == "" || runtime.GOOS != "linux" {
		return b, nil
	}
	libraries, ok := librariesOf(ctx, program, loader)
	if !ok {
		return b, nil // The program is for another machine, and may still run in that machine's images.
	}
	b.Dynamic = true
	if err := expose(loader, filepath.Join(folder, loaderName)); err != nil {
		return b, err
	}
	for name, library := range libraries {
		if err := expose(library, filepath.Join(folder, name)); err != nil {
			return b, err
		}
	}
	return b, nil
}

// librariesOf asks a program's loader for the paths of its libraries, by name. It reports false if the loader cannot say.
func librariesOf(ctx context.Context, program, loader string) (map[string]string, bool) {
	resolved, _ := filepath.EvalSymlinks(program)
	listed, err := exec.CommandContext(ctx, loader, "--list", resolved).Output()
	if err != nil {
		return nil, false
	}
	// A line reads "libc.so.6 => /lib/libc.so.6 (0x7f00)".
	line := regexp.MustCompile(`(?m)^\s*([^\s/]+) => (/.*) \(0x`)
	libraries := map[string]string{}
	for _, match := range line.FindAllStringSubmatch(string(listed), -1) {
		libraries[match[1]] = match[2]
	}
	return libraries, true
}

// withImageLibraries returns the words that start the program with the image's own libraries.
// Root is where the container has the folder above the bundle.
func (b Bundle) withImageLibraries(root string) []string {
	return []string{path.Join(root, b.Folder, b.Name)}
}

// withOwnLibraries returns the words that start the program with this machine's libraries, which works in any image.
func (b Bundle) withOwnLibraries(root string) []string {
	if !b.Dynamic {
		return b.withImageLibraries(root)
	}
	folder := path.Join(root, b.Folder)
	return []string{path.Join(folder, loaderName), "--library-path", folder, path.Join(folder, b.Name)}
}

// Agent returns the words that start `baton agent`, for a bundle of Baton.
func (b Bundle) Agent(root string) []string { return append(b.withOwnLibraries(root), "agent") }

// StartFunc starts a process in a container.
type StartFunc func(context.Context, sandbox.Command) (sandbox.Process, error)

// Try finds out how a bundle of Node starts in a container. It returns the words that work, or nil if none do.
func (b Bundle) Try(ctx context.Context, root string, start StartFunc) []string {
	ways := [][]string{b.withImageLibraries(root)}
	if b.Dynamic {
		ways = append(ways, b.withOwnLibraries(root))
	}
	for _, words := range ways {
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

// expose makes a file runnable by any user under a new name, by a hard link if that will do.
func expose(from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	const readAndRun = 0o555
	if info, err := os.Stat(from); err == nil && info.Mode().Perm()&readAndRun == readAndRun {
		if err := os.Link(from, to); err == nil {
			return nil
		}
	}
	if err := filetree.CopyFile(from, to); err != nil {
		return err
	}
	return os.Chmod(to, forEveryone)
}

// FindAgent returns the build of Baton that can run in containers of an architecture, and whether it is static.
// It looks at the given path or, if that is empty, at this program and then beside it. It prefers a static build.
func FindAgent(given, arch string) (program string, static bool, err error) {
	self, _ := os.Executable()
	beside := filepath.Join(filepath.Dir(self), "baton-linux-"+arch)
	candidates := []string{self, beside}
	if given != "" {
		candidates = []string{given}
	}

	// A dynamic build needs this machine's libraries, which suit only its own system and architecture.
	haveLibraries := runtime.GOOS == "linux" && runtime.GOARCH == arch
	for _, candidate := range candidates {
		built, loader, err := readELF(candidate)
		if err != nil || built != arch {
			continue
		}
		if loader == "" {
			return candidate, true, nil
		}
		if haveLibraries && program == "" {
			program = candidate
		}
	}
	if program != "" {
		return program, false, nil
	}

	const problem = "The container needs a static build of Baton for linux/%s as its agent, and %s is not one"
	build := fmt.Sprintf("CGO_ENABLED=0 GOOS=linux GOARCH=%s go build ./cmd/baton", arch)
	const advice = "put that of a release at %s, or name one with --agent; in Baton's source, %s makes one"
	return "", false, &result.Fault{
		Cause:   result.CauseConfig,
		Message: fmt.Sprintf(problem, arch, candidates[0]),
		Advice:  fmt.Sprintf(advice, beside, build),
	}
}
