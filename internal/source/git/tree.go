package git

import (
	"baton/internal/base/archive"
	"baton/internal/base/textfile"
	"baton/internal/workflow/schema"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// Read returns the text of the files that a commit has at the given paths, or directly in those that end in a slash.
// Of a file that is too large for a workflow, it returns enough to tell that.
func (m Mirror) Read(ctx context.Context, commit string, paths ...string) (map[string]string, error) {
	listing, err := git(ctx, string(m), append([]string{"--literal-pathspecs", "ls-tree", "-z", commit, "--"}, paths...)...)
	var names, ids []string
	for _, entry := range splitNul(listing) {
		if facts, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(facts, "100") { // a regular file
			names = append(names, name)
			ids = append(ids, strings.Fields(facts)[2])
		}
	}
	if err != nil || names == nil {
		return nil, err
	}
	cmd := command(ctx, string(m), nil, "cat-file", "--batch=%(objectsize)")
	cmd.Stdin = strings.NewReader(strings.Join(ids, "\n") + "\n")
	out, err := cmd.StdoutPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return nil, err
	}
	files := map[string]string{}
	contents := bufio.NewReader(out)
	for _, name := range names {
		var size int64
		if _, err = fmt.Fscanln(contents, &size); err != nil {
			break
		}
		content := io.LimitReader(contents, size)
		files[name], _ = textfile.Prefix(content, schema.ReadLimit) // a pipe that fails also fails what follows
		_, _ = io.Copy(io.Discard, content)
		_, err = contents.ReadByte()
	}
	return files, errors.Join(err, cmd.Wait())
}

// Export writes a commit's files into dir, by way of an empty scratch file.
func (m Mirror) Export(ctx context.Context, commit, dir string, scratch *os.File, limits archive.Limits) error {
	if _, err := git(ctx, string(m), "archive", "--format=tar.gz", "--prefix=top/", "--output="+scratch.Name(), commit); err != nil {
		return err
	}
	return archive.UnpackTarGz(scratch, dir, limits)
}
