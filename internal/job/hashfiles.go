package job

import (
	"baton/internal/workflow/expr"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	hashTimeLimit = 120 * time.Second
	// maxLinkDepth ends a cycle of symbolic links.
	maxLinkDepth = 8
)

// glob is a pattern relative to the workspace. One that matches a folder takes in all below it.
type glob struct {
	pattern string
	negated bool
}

// hashFiles returns the SHA-256 of the SHA-256 digests of the matching files, in the order of a walk.
func hashFiles(space *workspace, args []expr.Value) (expr.Value, error) {
	h := hasher{
		space:    space,
		files:    space.box.FS(space.layout.Workspace),
		total:    sha256.New(),
		deadline: time.Now().Add(hashTimeLimit),
	}
	if option := args[0].String(); strings.HasPrefix(option, "--") {
		h.followLinks = strings.EqualFold(option, "--follow-symbolic-links")
		args = args[1:]
		if !h.followLinks {
			return expr.Value{}, fmt.Errorf("hashFiles has no option %s", option)
		}
	}
	for _, arg := range args {
		for line := range strings.Lines(arg.String()) {
			h.addPattern(strings.TrimSpace(line))
		}
	}
	for _, root := range h.roots() {
		info, err := fs.Lstat(h.files, root)
		if err != nil {
			continue // A pattern for a folder that is not there matches nothing.
		}
		if err := h.visit(root, info.Mode(), 0); err != nil {
			return expr.Value{}, fmt.Errorf("hashFiles: %w", err)
		}
	}
	if h.count == 0 {
		return expr.String(""), nil
	}
	return expr.String(hex.EncodeToString(h.total.Sum(nil))), nil
}

// hasher walks the workspace for one call of hashFiles.
type hasher struct {
	space       *workspace
	files       fs.FS
	globs       []glob
	followLinks bool
	deadline    time.Time
	total       hash.Hash
	count       int
}

// addPattern adds one line of an argument. It passes over comments, and patterns that lead out of the workspace.
func (h *hasher) addPattern(line string) {
	text := strings.TrimLeft(line, "!")
	if text == "" || line[0] == '#' {
		return
	}
	pattern, inside := h.space.within(strings.TrimSpace(text))
	if !inside {
		return
	}
	// GitHub's globs have no {a,b}.
	pattern = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(pattern)
	negations := len(line) - len(text)
	h.globs = append(h.globs, glob{pattern: path.Join(pattern, "**"), negated: negations%2 == 1})
}

// roots returns the fixed beginnings of the patterns, less those that lie in another.
func (h *hasher) roots() []string {
	var roots []string
	for _, g := range h.globs {
		if root, _ := doublestar.SplitPattern(g.pattern); !g.negated && !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	return slices.DeleteFunc(slices.Clone(roots), func(root string) bool {
		return slices.ContainsFunc(roots, func(other string) bool {
			return other != root && (other == "." || strings.HasPrefix(root, other+"/"))
		})
	})
}

// visit hashes a file, or the files in a folder. The walk has followed as many symbolic links to get there as links says.
func (h *hasher) visit(name string, mode fs.FileMode, links int) error {
	if time.Now().After(h.deadline) {
		return errors.New("it took longer than " + hashTimeLimit.String())
	}
	if mode&fs.ModeSymlink != 0 {
		target, _ := fs.Stat(h.files, name) // A broken link has no target, and counts for nothing.
		links++
		if target == nil || target.IsDir() && (!h.followLinks || links > maxLinkDepth) {
			return nil
		}
		mode = target.Mode()
	}
	switch {
	case mode.IsRegular() && h.matches(name):
		return h.addFile(name)
	case mode.IsDir() && h.mayMatchBelow(name):
		return h.visitFolder(name, links)
	}
	return nil
}

func (h *hasher) addFile(name string) error {
	digest, err := h.space.digest(h.space.absolute(name))
	if err != nil {
		return err
	}
	h.total.Write(digest)
	h.count++
	return nil
}

func (h *hasher) visitFolder(name string, links int) error {
	entries, err := fs.ReadDir(h.files, name)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := h.visit(path.Join(name, entry.Name()), entry.Type(), links); err != nil {
			return err
		}
	}
	return nil
}

// fold makes patterns ignore case on Windows, as GitHub's do.
func (h *hasher) fold(text string) string {
	if h.space.isWindows() {
		return strings.ToLower(text)
	}
	return text
}

// matches reports whether a file is to be hashed. The last pattern that fits its name decides.
func (h *hasher) matches(name string) bool {
	matched := false
	for _, g := range h.globs {
		if doublestar.MatchUnvalidated(h.fold(g.pattern), h.fold(name)) {
			matched = !g.negated
		}
	}
	return matched
}

// mayMatchBelow reports whether a folder could hold a file that is to be hashed.
func (h *hasher) mayMatchBelow(folder string) bool {
	return slices.ContainsFunc(h.globs, func(g glob) bool {
		return !g.negated && leadsThrough(h.fold(g.pattern), h.fold(folder))
	})
}

// leadsThrough reports whether a folder fits the beginning of a pattern, whose last part is always **.
func leadsThrough(pattern, folder string) bool {
	if folder == "." {
		return true
	}
	parts := strings.Split(pattern, "/")
	for i, segment := range strings.Split(folder, "/") {
		if parts[i] == "**" {
			break
		}
		if !doublestar.MatchUnvalidated(parts[i], segment) {
			return false
		}
	}
	return true
}
