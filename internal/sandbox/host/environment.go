package host

import (
	"baton/internal/sandbox"
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// environment is a list of NAME=value entries with no name twice.
type environment struct {
	entries   []string
	positions map[string]int
}

func newEnvironment(lists ...[]string) environment {
	return environment{positions: map[string]int{}}.with(slices.Concat(lists...), nil)
}

func nameOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// with returns a copy that has the entries set and the folders first in PATH.
func (e environment) with(entries, path []string) environment {
	e = environment{slices.Grow(slices.Clip(e.entries), len(entries)+1), maps.Clone(e.positions)}
	for _, entry := range entries {
		e.set(entry)
	}
	if len(path) > 0 {
		e.set("PATH=" + strings.Join(slices.Concat(path, filepath.SplitList(e.get("PATH"))), string(os.PathListSeparator)))
	}
	return e
}

func (e *environment) set(entry string) {
	if i, ok := e.positions[nameOf(entry)]; ok {
		e.entries[i] = entry
		return
	}
	e.positions[nameOf(entry)] = len(e.entries)
	e.entries = append(e.entries, entry)
}

func (e *environment) get(name string) string {
	if i, ok := e.positions[nameOf(name)]; ok {
		return e.entries[i][min(len(name)+1, len(e.entries[i])):]
	}
	return ""
}

// keepToGPUs reads the indexes that a workflow puts in CUDA_VISIBLE_DEVICES as counting within its own GPUs.
func (e *environment) keepToGPUs(own []string) {
	asked := e.get(sandbox.GPUVariable)
	if own == nil || asked == strings.Join(own, ",") {
		return
	}
	var kept []string
	for id := range strings.SplitSeq(asked, ",") {
		if i, err := strconv.Atoi(strings.TrimSpace(id)); err == nil && i >= 0 && i < len(own) {
			kept = append(kept, own[i])
		} else if slices.Contains(own, id) {
			kept = append(kept, id)
		}
	}
	e.set(sandbox.GPUVariable + "=" + strings.Join(kept, ","))
}

// bypassProxy adds an address's host to the exceptions, if a proxy is set at all.
func (e *environment) bypassProxy(address string) {
	host, _, _ := strings.Cut(address, ":")
	proxied := slices.ContainsFunc([]string{"http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"}, func(name string) bool {
		return e.get(name) != ""
	})
	if others := cmp.Or(e.get("no_proxy"), e.get("NO_PROXY")); proxied && host != "" && others != "*" {
		e.set("no_proxy=" + strings.TrimPrefix(others+","+host, ","))
		e.set("NO_PROXY=" + e.get("no_proxy"))
	}
}

// withGitBash finds the bash of Git for Windows, whose installer leaves it off PATH. Windows' own starts Linux, where the job's paths mean nothing.
func withGitBash(folders []string, dir, path string) []string {
	folders = slices.DeleteFunc(folders, func(folder string) bool {
		return slices.Contains([]string{"system32", "windowsapps"}, strings.ToLower(filepath.Base(folder)))
	})
	if git, err := lookPath("git", dir, path); err == nil {
		folders = append(folders, filepath.Join(git, "..", "..", "bin"))
	}
	return folders
}

// lookPath searches the command's PATH; os/exec would search Baton's own.
func lookPath(program, dir, path string) (string, error) {
	folders := filepath.SplitList(path)
	if runtime.GOOS == "windows" && (program == "bash" || program == "sh") {
		folders = withGitBash(folders, dir, path)
	}
	if filepath.Base(program) != program {
		folders = []string{""}
	}
	for _, folder := range folders {
		candidate := filepath.Join(folder, program)
		if !filepath.IsAbs(candidate) {
			candidate = filepath.Join(dir, candidate)
		}
		if found, err := exec.LookPath(candidate); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("%s: %w", program, sandbox.ErrNotFound)
}
