package git

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Extent is how much some of a commit's folders hold.
type Extent struct {
	Files int
	Bytes int64
}

// Measure adds up the files that Read would read. Its memory does not grow with their number.
func (m Mirror) Measure(ctx context.Context, commit string, paths ...string) (Extent, error) {
	cmd := command(ctx, string(m), nil, append([]string{"--literal-pathspecs", "ls-tree", "--long", commit, "--"}, paths...)...)
	out, err := cmd.StdoutPipe()
	if err != nil {
		return Extent{}, err
	}
	if err := cmd.Start(); err != nil {
		return Extent{}, err
	}

	var extent Extent
	entries := bufio.NewScanner(out)
	for entries.Scan() {
		facts, _, _ := strings.Cut(entries.Text(), "\t") // The facts are the mode, the type, the object's id and its size.
		if strings.HasPrefix(facts, modeFile) {
			size, _ := strconv.ParseInt(facts[strings.LastIndex(facts, " ")+1:], 10, 64) // Read reports a missing object.
			extent.Files++
			extent.Bytes += size
		}
	}
	_, _ = io.Copy(io.Discard, out) // Git ends only when all of its output has been read.
	if err := cmd.Wait(); err != nil {
		return Extent{}, fmt.Errorf("git ls-tree: %w", err)
	}
	if err := entries.Err(); err != nil {
		return Extent{}, fmt.Errorf("read the names of the files of commit %s: %w", commit, err)
	}
	return extent, nil
}
