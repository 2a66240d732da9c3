package host

import (
	"baton/internal/sandbox"
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// environment is a list of NAME=value entries with no name twice.
type environment struct {
	entries []string
	// positions gives the index in entries of each name.
	positions map[string]int
}

func newEnvironment(lists ...[]string) environment {
	return environment{positions: map[string]int{}}.with(slices.Concat(lists...), nil)
}

// nameOf returns the name of an entry. On Windows case does not count, so the name is in upper case there.
func nameOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// with returns a copy that has the entries set and the folders first in PATH.
func (e environment) with(entries, path []string) environment {
	// The entries are clipped so that growing them makes a copy.
	e = environment{entries: slices.Grow(slices.Clip(e.entries), len(entries)+1), positions: maps.Clone(e.positions)}
	for _, entry := range entries {
		e.set(entry)
	}
	if len(path) > 0 {
		folders := slices.Concat(path, filepath.SplitList(e.get("PATH")))
		e.set("PATH=" + strings.Join(folders, string(os.PathListSeparator)))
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
	proxyVariables := []string{"http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"}
	proxied := slices.ContainsFunc(proxyVariables, func(name string) bool { return e.get(name) != "" })
	if others := cmp.Or(e.get("no_proxy"), e.get("NO_PROXY")); proxied && host != "" && others != "*" {
		e.set("no_proxy=" + strings.TrimPrefix(others+","+host, ","))
		e.set("NO_PROXY=" + e.get("no_proxy"))
	}
}
