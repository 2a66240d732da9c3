// Package node finds or fetches the Node that runs JavaScript actions.
package node

import (
	"baton/internal/base/download"
	"baton/internal/base/once"
	"baton/internal/engine/result"
	"baton/internal/job"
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
	// Strict forbids settling for another version. A download is then tried for as long as Policy allows.
	Strict bool
}

// Finder implements job.Node. It looks for each version once.
type Finder struct {
	config Config
	// lifetime bounds the downloads, which jobs share and so must not cancel.
	lifetime context.Context
	stop     func()
	found    once.Group[int, job.Program]
}

// New returns a finder, which must be closed.
func New(config Config) *Finder {
	f := &Finder{config: config}
	f.lifetime, f.stop = context.WithCancel(context.Background())
	return f
}

// Close ends a download that nobody waits for any more.
func (f *Finder) Close() {
	f.stop()
	f.found.Wait()
}

// Find looks in the configuration, the tool cache and PATH, and then downloads.
// If the download fails, it settles for the newest version on this machine.
func (f *Finder) Find(ctx context.Context, major int) (job.Program, error) {
	return f.found.Do(ctx, major, func() (job.Program, error) { return f.find(major) })
}

func (f *Finder) find(major int) (job.Program, error) {
	if program := f.config.Programs[major]; program != "" {
		return f.named(major, program)
	}
	hasMajor := func(b build) bool { return b.version[0] == major }
	present := f.cached()
	if !slices.ContainsFunc(present, hasMajor) { // Looking on PATH starts each Node there, so it comes second.
		present = newestFirst(append(present, f.onPath()...))
	}
	if i := slices.IndexFunc(present, hasMajor); i >= 0 {
		return job.Program{Path: present[i].program}, nil
	}

	hasSubstitute := len(present) > 0 && !f.config.Strict
	program, err := f.fetch(major, hasSubstitute)
	if err == nil {
		return job.Program{Path: program}, nil
	}
	if hasSubstitute {
		newest := present[0]
		notice := fmt.Sprintf("Node %d could not be downloaded, so its actions ran on Node %s: %v", major, newest.version, err)
		return job.Program{Path: newest.program, Notice: notice}, nil
	}
	return job.Program{}, &result.Fault{
		Cause:   causeOf(err),
		Message: fmt.Sprintf("Node %d is not on this machine, and could not be downloaded: %v", major, err),
		Advice:  fmt.Sprintf("install it, or name one with --node %d=PATH", major),
	}
}

// named checks a program that the user has named. It accepts any version of Node,
// but no other program: one that exits with 0 would pass every action.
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

// version holds the major, minor and patch numbers.
type version [3]int

func parseVersion(text string) (version, bool) {
	var v version
	_, err := fmt.Sscanf(strings.TrimPrefix(text, "v"), "%d.%d.%d", &v[0], &v[1], &v[2])
	return v, err == nil
}

func (v version) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }

// build is one Node on this machine.
type build struct {
	version version
	program string
}

func newestFirst(builds []build) []build {
	slices.SortStableFunc(builds, func(a, b build) int { return slices.Compare(b.version[:], a.version[:]) })
	return builds
}

// arch returns this machine's architecture, as Node and the tool cache spell it.
func arch() string {
	switch runtime.GOARCH {
	case "amd64":
		return "x64"
	case "386":
		return "x86"
	}
	return runtime.GOARCH
}

// completeSuffix makes, of a version's folder, the name of the file which says that the folder is whole.
const completeSuffix = ".complete"

// home returns a version's folder. It follows the layout of actions/setup-node, so each finds what the other has fetched.
func (f *Finder) home(v version) string {
	return filepath.Join(f.config.ToolCache, "node", v.String(), arch())
}

func programIn(home string) string {
	if runtime.GOOS == "windows" {
		return filepath.Join(home, "node.exe")
	}
	return filepath.Join(home, "bin", "node")
}

// cached lists the whole builds in the tool cache, newest first.
func (f *Finder) cached() []build {
	var builds []build
	entries, _ := os.ReadDir(filepath.Join(f.config.ToolCache, "node")) // The folder need not exist.
	for _, entry := range entries {
		v, ok := parseVersion(entry.Name())
		if !ok {
			continue
		}
		home := f.home(v)
		if exists(home+completeSuffix) && exists(programIn(home)) {
			builds = append(builds, build{v, programIn(home)})
		}
	}
	return newestFirst(builds)
}

// onPath lists the builds in the absolute folders of PATH.
func (f *Finder) onPath() []build {
	var builds []build
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		program, err := exec.LookPath(filepath.Join(folder, "node"))
		if err != nil || !filepath.IsAbs(program) {
			continue
		}
		if v, ok := f.versionOf(program); ok {
			builds = append(builds, build{v, program})
		}
	}
	return builds
}

// versionOf asks a program for its version, and reports whether it answers as Node does.
func (f *Finder) versionOf(program string) (version, bool) {
	out, _ := exec.CommandContext(f.lifetime, program, "--version").Output() // A program that does not start gives no answer.
	return parseVersion(string(out))
}
