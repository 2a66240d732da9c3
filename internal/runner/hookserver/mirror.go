package hookserver

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"cmp"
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

// mirror keeps a pod and GitHub's runner in step where they share no folder. A nil mirror is for where they do.
type mirror struct {
	sandbox sandbox.Sandbox
	// mounts maps the pod's folders to the runner's.
	mounts map[string]string

	mu sync.Mutex
	// known holds the size and time of each of the runner's files as the pod has it.
	known map[string]string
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

func stamp(info fs.FileInfo) string { return fmt.Sprint(info.Size(), info.ModTime().UnixNano()) }

// send brings the pod what the runner has written since the last step and, if that is the step's program, one of its Nodes.
func (m *mirror) send(ctx context.Context, program string) (err error) {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.known == nil {
		m.known = map[string]string{}
	}
	work := m.mounts[sandbox.WorkMount]
	folders := map[string]string{sandbox.EventMount: m.mounts[sandbox.EventMount]}
	own, _ := fs.Glob(os.DirFS(work), "_*") // the pattern is valid
	for _, name := range own {
		if name != "_tool" { // which can hold gigabytes, built for another system
			folders[path.Join(sandbox.WorkMount, name)] = filepath.Join(work, name)
		}
	}
	if rest, ok := strings.CutPrefix(program, sandbox.ExternalsMount+"/"); ok {
		folders[path.Dir(program)] = filepath.Join(m.mounts[sandbox.ExternalsMount], path.Dir(rest))
	}
	for target, source := range folders {
		err = cmp.Or(err, m.sendChanges(ctx, source, target))
	}
	return err
}

func (m *mirror) sendChanges(ctx context.Context, source, target string) error {
	staging := ""
	err := fs.WalkDir(os.DirFS(source), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil || m.known[path.Join(target, name)] == stamp(info) {
			return err
		}
		m.known[path.Join(target, name)] = stamp(info)
		if staging == "" {
			if staging, err = os.MkdirTemp("", "baton-hook-"); err != nil {
				return err
			}
		}
		return cmp.Or(os.MkdirAll(filepath.Dir(filepath.Join(staging, name)), 0o777), filetree.CopyFile(filepath.Join(source, name), filepath.Join(staging, name)))
	})
	if staging == "" {
		return map[bool]error{false: err}[errors.Is(err, fs.ErrNotExist) || !filepath.IsAbs(source)]
	}
	return errors.Join(cmp.Or(err, m.sandbox.CopyIn(ctx, staging, target)), filetree.Remove(staging))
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
	for _, dir := range []string{"_temp/_runner_file_commands", strings.TrimPrefix(m.sandbox.Layout().Workspace, sandbox.WorkMount+"/") + "/.github"} {
		failure := fs.WalkDir(files, dir, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			return m.fetchFile(files, root, name, entry)
		})
		if !errors.Is(failure, fs.ErrNotExist) {
			err = cmp.Or(err, failure)
		}
	}
	return err
}

func (m *mirror) fetchFile(files fs.FS, root *os.Root, name string, entry fs.DirEntry) error {
	const maxFetched = 64 << 20
	info, err := entry.Info()
	if err != nil || info.Size() == 0 || info.Size() > maxFetched || m.known["fetched "+name] == stamp(info) {
		return err
	}
	m.known["fetched "+name] = stamp(info)
	data, err := fs.ReadFile(files, name)
	err = cmp.Or(err, root.MkdirAll(path.Dir(name), 0o777))
	if err == nil {
		err = root.WriteFile(name, data, 0o666)
	}
	if written, statErr := root.Stat(name); statErr == nil { // so that it is not sent back
		m.known[path.Join(sandbox.WorkMount, name)] = stamp(written)
	}
	return err
}
