package hookserver

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
)

// mirror keeps the files of a pod and of GitHub's runner in step, where the two share no folder.
// A nil mirror does nothing, and is for a sandbox that has the runner's own folders.
type mirror struct {
	sandbox sandbox.Sandbox
	// mounts maps the pod's folders to the runner's.
	mounts map[string]string

	mu sync.Mutex
	// sent holds the stamp that each of the runner's files had when the pod last had the same content, by its path in the pod.
	sent map[string]string
	// fetched holds the stamp that each of the pod's files had when it was last fetched, by its path under the work folder.
	fetched map[string]string
}

func newMirror(box sandbox.Sandbox, mounts map[string]string) *mirror {
	return &mirror{sandbox: box, mounts: mounts, sent: map[string]string{}, fetched: map[string]string{}}
}

// locate returns where the sandbox has a folder of the runner's, if it does.
func (m *mirror) locate(source string) (string, bool) {
	if m == nil {
		return source, true
	}
	for _, target := range []string{sandbox.HomeMount, sandbox.EventMount, sandbox.WorkMount} {
		if rest, ok := strings.CutPrefix(path.Clean(source)+"/", path.Clean(m.mounts[target])+"/"); ok {
			return path.Join(target, rest), true
		}
	}
	return "", false
}

// stamp returns a text that changes with a file's size or time.
func stamp(info fs.FileInfo) string { return fmt.Sprint(info.Size(), info.ModTime().UnixNano()) }

// send brings the pod what the runner has written since the last step.
// If the step's program is one of the runner's Nodes, it brings that too.
func (m *mirror) send(ctx context.Context, program string) error {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	work := m.mounts[sandbox.WorkMount]
	folders := map[string]string{sandbox.EventMount: m.mounts[sandbox.EventMount]}
	own, _ := fs.Glob(os.DirFS(work), "_*") // The pattern is valid.
	for _, name := range own {
		if name != "_tool" { // The tool cache can hold gigabytes, built for another system.
			folders[path.Join(sandbox.WorkMount, name)] = filepath.Join(work, name)
		}
	}
	if rest, ok := strings.CutPrefix(program, sandbox.ExternalsMount+"/"); ok {
		folders[path.Dir(program)] = filepath.Join(m.mounts[sandbox.ExternalsMount], path.Dir(rest))
	}
	for target, source := range folders {
		if err := m.sendChanges(ctx, source, target); err != nil {
			return err
		}
	}
	return nil
}

// sendChanges copies the files under source that have changed to target in the pod, by way of a staging folder.
func (m *mirror) sendChanges(ctx context.Context, source, target string) error {
	changed, err := m.findChanges(source, target)
	if err != nil {
		// The runner need not have the folder, or have named one at all.
		if len(changed) == 0 && (errors.Is(err, fs.ErrNotExist) || !filepath.IsAbs(source)) {
			return nil
		}
		return err
	}
	if len(changed) == 0 {
		return nil
	}

	staging, err := os.MkdirTemp("", "baton-hook-")
	if err != nil {
		return err
	}
	for name, current := range changed {
		if err := copyFile(filepath.Join(source, name), filepath.Join(staging, name)); err != nil {
			m.sent[path.Join(target, name)] = current // A file that cannot be read fails one step, and not every later one.
			return errors.Join(err, filetree.Remove(staging))
		}
	}
	if err := m.sandbox.CopyIn(ctx, staging, target); err != nil {
		return errors.Join(err, filetree.Remove(staging))
	}
	for name, current := range changed {
		m.sent[path.Join(target, name)] = current
	}
	return filetree.Remove(staging)
}

// findChanges returns the stamps, by relative path, of the files under source that the pod does not have under target.
// With an error, it returns those that it had found by then.
func (m *mirror) findChanges(source, target string) (map[string]string, error) {
	changed := map[string]string{}
	err := fs.WalkDir(os.DirFS(source), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if current := stamp(info); m.sent[path.Join(target, name)] != current {
			changed[name] = current
		}
		return nil
	})
	return changed, err
}

// copyFile copies a file, and makes the folders that lead to the copy.
func copyFile(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	return filetree.CopyFile(from, to)
}

// fetch brings the runner what it reads after a step: the command files, and the actions under .github.
func (m *mirror) fetch() error {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	root, err := os.OpenRoot(m.mounts[sandbox.WorkMount])
	if err != nil {
		return err
	}
	defer root.Close()
	files := m.sandbox.FS(sandbox.WorkMount)
	workspace := strings.TrimPrefix(m.sandbox.Layout().Workspace, sandbox.WorkMount+"/")

	var firstFailure error
	for _, dir := range []string{"_temp/_runner_file_commands", workspace + "/.github"} {
		err := fs.WalkDir(files, dir, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			return m.fetchFile(files, root, name, entry)
		})
		if firstFailure == nil && !errors.Is(err, fs.ErrNotExist) {
			firstFailure = err
		}
	}
	return firstFailure
}

// fetchFile copies a file from the pod's work folder to the runner's, unless it is empty, huge or unchanged.
func (m *mirror) fetchFile(files fs.FS, root *os.Root, name string, entry fs.DirEntry) error {
	const maxFetched = 64 << 20
	info, err := entry.Info()
	if err != nil {
		return err
	}
	if info.Size() == 0 || info.Size() > maxFetched || m.fetched[name] == stamp(info) {
		return nil
	}
	m.fetched[name] = stamp(info)

	data, err := fs.ReadFile(files, name)
	if err != nil {
		return err
	}
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	if err := root.WriteFile(name, data, 0o666); err != nil {
		return err
	}
	// The pod has this content, so it must not be sent back.
	if written, err := root.Stat(name); err == nil {
		m.sent[path.Join(sandbox.WorkMount, name)] = stamp(written)
	}
	return nil
}
