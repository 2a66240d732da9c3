package job

import (
	"baton/internal/sandbox"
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

// hashFiles is the SHA-256 of the SHA-256 digests of the matching files, in the order of a walk.
func (r *runner) hashFiles(args []expr.Value) (expr.Value, error) {
	h := hasher{
		runner:   r,
		files:    r.sandbox.FS(r.layout.Workspace),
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
		if info, err := fs.Lstat(h.files, root); err == nil {
			if err := h.visit(root, info.Mode(), 0); err != nil {
				return expr.Value{}, fmt.Errorf("hashFiles: %w", err)
			}
		}
	}
	if h.count == 0 {
		return expr.String(""), nil
	}
	return expr.String(hex.EncodeToString(h.total.Sum(nil))), nil
}

type hasher struct {
	*runner
	files       fs.FS
	globs       []glob
	followLinks bool
	deadline    time.Time
	total       hash.Hash
	count       int
}

func (h *hasher) addPattern(line string) {
	text := strings.TrimLeft(line, "!")
	negated := (len(line)-len(text))%2 == 1
	if pattern, inside := h.inWorkspace(strings.TrimSpace(text)); inside && text != "" && line[0] != '#' {
		// GitHub's globs have no {a,b}.
		pattern = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(pattern)
		h.globs = append(h.globs, glob{path.Join(pattern, "**"), negated})
	}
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

func (h *hasher) visit(name string, mode fs.FileMode, links int) error {
	if time.Now().After(h.deadline) {
		return errors.New("it took longer than " + hashTimeLimit.String())
	}
	if mode&fs.ModeSymlink != 0 {
		target, _ := fs.Stat(h.files, name) // nil for a broken link, which counts for nothing
		links++
		if target == nil || target.IsDir() && (!h.followLinks || links > maxLinkDepth) {
			return nil
		}
		mode = target.Mode()
	}
	if mode.IsRegular() && h.matches(name) {
		digest, err := h.digest(h.absolute(name))
		h.total.Write(digest)
		h.count++
		return err
	}
	if !mode.IsDir() || !slices.ContainsFunc(h.globs, func(g glob) bool {
		return glob{h.fold(g.pattern), g.negated}.mayMatchBelow(h.fold(name))
	}) {
		return nil
	}
	entries, err := fs.ReadDir(h.files, name)
	for _, entry := range entries {
		if err == nil {
			err = h.visit(path.Join(name, entry.Name()), entry.Type(), links)
		}
	}
	return err
}

// fold makes patterns ignore case on Windows, as GitHub's do.
func (h *hasher) fold(text string) string {
	if h.layout.OS == sandbox.Windows {
		return strings.ToLower(text)
	}
	return text
}

func (h *hasher) matches(name string) (matched bool) {
	for _, g := range h.globs {
		if doublestar.MatchUnvalidated(h.fold(g.pattern), h.fold(name)) {
			matched = !g.negated
		}
	}
	return matched
}

func (g glob) mayMatchBelow(folder string) bool {
	parts := strings.Split(g.pattern, "/") // the last is always **
	for i, segment := range strings.Split(folder, "/") {
		if folder == "." || parts[i] == "**" {
			break
		}
		if !doublestar.MatchUnvalidated(parts[i], segment) {
			return false
		}
	}
	return !g.negated
}
