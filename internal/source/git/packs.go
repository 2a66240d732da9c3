package git

import (
	"context"
	"io"
	"slices"
	"strings"
)

// Holding returns those of the commits that the mirror has.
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
	return held, nil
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
