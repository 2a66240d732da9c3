package git

import (
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Holding returns those of the commits for which Has is true.
func (m Mirror) Holding(ctx context.Context, commits []string) (map[string]bool, error) {
	held := map[string]bool{}
	if !m.Exists() || len(commits) == 0 {
		return held, nil
	}
	out, err := gitWithInput(ctx, string(m), strings.Join(commits, "\n")+"\n", "cat-file", "--batch-check=%(objectname)")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(out) {
		if id := strings.TrimSpace(line); IsCommitID(id) { // The line of another is "ID missing".
			held[id] = true
		}
	}
	if loose := slices.DeleteFunc(slices.Collect(maps.Keys(held)), m.isPacked); !m.areWhole(ctx, loose...) {
		maps.DeleteFunc(held, func(id string, _ bool) bool { return !m.isPacked(id) && !m.areWhole(ctx, id) })
	}
	return held, nil
}

// isPacked reports whether an object, if the mirror has it, is in a pack. A pack arrives whole or not at all.
// A small fetch writes its objects one by one, the commit first, so one that was cut short leaves a commit without its files.
func (m Mirror) isPacked(id string) bool {
	_, err := os.Stat(filepath.Join(string(m), "objects", id[:2], id[2:]))
	return err != nil
}

// areWhole reports whether the mirror has all that some commits need.
func (m Mirror) areWhole(ctx context.Context, commits ...string) bool {
	if len(commits) == 0 {
		return true
	}
	input := strings.Join(commits, "\n") + "\n"
	_, err := gitWithInput(ctx, string(m), input, "rev-list", "--quiet", "--objects", "--stdin", "--not", "--all")
	return err == nil
}

// WritePack writes a pack of all that a commit needs, less what the bases need. The mirror must have the bases.
func (m Mirror) WritePack(ctx context.Context, to io.Writer, commit string, bases []string) error {
	args := slices.Concat(frugalPacking(), []string{"pack-objects", "--quiet", "--revs", "--stdout", "--delta-base-offset"})
	cmd := command(ctx, string(m), nil, args...)
	cmd.Stdin = strings.NewReader(strings.Join(slices.Concat([]string{commit, "--not"}, bases), "\n") + "\n")
	return runWithHelpers(ctx, cmd, to)
}

// AddPack adds the objects of a pack to the mirror, all or none. It creates the mirror if need be.
func (m Mirror) AddPack(ctx context.Context, pack io.Reader) error {
	return m.change(ctx, func() error {
		cmd := command(ctx, string(m), nil, slices.Concat(frugalPacking(), []string{"index-pack", "--stdin"})...)
		cmd.Stdin = pack
		return runWithHelpers(ctx, cmd, io.Discard)
	})
}
