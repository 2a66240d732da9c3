// Package node finds or fetches the Node that runs JavaScript actions.
package node

import (
	"baton/internal/base/download"
	"baton/internal/base/once"
	"baton/internal/engine/result"
	"baton/internal/job"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Config says where to look.
type Config struct {
	// Programs maps a major version to the program to use for it.
	Programs  map[int]string
	ToolCache string
	// Mirror has the layout of https://nodejs.org/dist.
	Mirror  string
	Policy  download.Policy
	Offline bool
	// Strict never settles for another version, and so tries for as long as Policy allows.
	Strict bool
}

// Finder implements job.Node. It looks for each version once.
type Finder struct {
	Config
	lifetime context.Context
	stop     func()
	found    once.Group[int, job.Program]
}

// New returns a finder, which must be closed.
func New(config Config) *Finder {
	f := &Finder{Config: config}
	f.lifetime, f.stop = context.WithCancel(context.Background())
	return f
}

// Close ends a download that nobody waits for any more.
func (f *Finder) Close() {
	f.stop()
	f.found.Wait()
}

// Find looks in the configuration, the tool cache and PATH, then downloads, and at last settles for the newest present.
func (f *Finder) Find(ctx context.Context, major int) (job.Program, error) {
	return f.found.Do(ctx, major, func() (job.Program, error) {
		if program := f.Programs[major]; program != "" {
			return f.named(major, program)
		}
		present := f.cached()
		if i := slices.IndexFunc(present, func(b build) bool { return b.version[0] == major }); i >= 0 {
			return job.Program{Path: present[i].program}, nil
		}
		present = newestFirst(append(present, f.onPath()...))
		if i := slices.IndexFunc(present, func(b build) bool { return b.version[0] == major }); i >= 0 {
			return job.Program{Path: present[i].program}, nil
		}
		hasSubstitute := len(present) > 0 && !f.Strict
		program, err := f.fetch(major, hasSubstitute)
		switch {
		case err == nil:
			return job.Program{Path: program}, nil
		case hasSubstitute:
			notice := fmt.Sprintf("Node %d could not be downloaded, so its actions ran on Node %s: %v", major, present[0].version, err)
			return job.Program{Path: present[0].program, Notice: notice}, nil
		}
		return job.Program{}, &result.Fault{
			Cause:   causeOf(err),
			Message: fmt.Sprintf("Node %d is not on this machine, and could not be downloaded: %v", major, err),
			Advice:  fmt.Sprintf("install it, or name one with --node %d=PATH", major),
		}
	})
}

// named accepts any version of Node, but no other program: one that exits with 0 would pass every action.
func (f *Finder) named(major int, program string) (job.Program, error) {
	if _, ok := f.versionOf(program); !ok {
		return job.Program{}, &result.Fault{
			Cause:   result.CauseConfig,
			Message: fmt.Sprintf("%s is not Node: it does not answer --version as Node does", program),
			Advice:  fmt.Sprintf("correct --node %d=PATH, or BATON_NODE", major),
		}
	}
	return job.Program{Path: program}, nil
}

type version [3]int

func parseVersion(text string) (v version, ok bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(text, "v"), "%d.%d.%d", &v[0], &v[1], &v[2])
	return v, err == nil
}

func (v version) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }

type build struct {
	version version
	program string
}

func newestFirst(builds []build) []build {
	slices.SortStableFunc(builds, func(a, b build) int { return slices.Compare(b.version[:], a.version[:]) })
	return builds
}

// arch is this machine's, as Node and the tool cache spell it.
func arch() string {
	return cmp.Or(map[string]string{"amd64": "x64", "386": "x86"}[runtime.GOARCH], runtime.GOARCH)
}

// home follows the layout of actions/setup-node, so each finds what the other has fetched.
func (f *Finder) home(v version) string {
	return filepath.Join(f.ToolCache, "node", v.String(), arch())
}

func programIn(home string) string {
	if runtime.GOOS == "windows" {
		return filepath.Join(home, "node.exe")
	}
	return filepath.Join(home, "bin", "node")
}

func (f *Finder) cached() []build {
	var builds []build
	entries, _ := os.ReadDir(filepath.Join(f.ToolCache, "node")) // there may be none
	for _, entry := range entries {
		if v, ok := parseVersion(entry.Name()); ok && exists(f.home(v)+".complete") && exists(programIn(f.home(v))) {
			builds = append(builds, build{v, programIn(f.home(v))})
		}
	}
	return newestFirst(builds)
}

func (f *Finder) onPath() []build {
	var builds []build
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		if program, err := exec.LookPath(filepath.Join(folder, "node")); err == nil && filepath.IsAbs(program) {
			if v, ok := f.versionOf(program); ok {
				builds = append(builds, build{v, program})
			}
		}
	}
	return builds
}

func (f *Finder) versionOf(program string) (version, bool) {
	out, _ := exec.CommandContext(f.lifetime, program, "--version").Output() // one that does not start has none
	return parseVersion(string(out))
}
