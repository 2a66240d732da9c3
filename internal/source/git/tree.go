package git

import (
	"baton/internal/base/archive"
	"baton/internal/base/textfile"
	"baton/internal/workflow/schema"
	"bufio"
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
	args := append([]string{"--literal-pathspecs", "ls-tree", "-z", commit, "--"}, paths...)
	listing, err := git(ctx, string(m), args...)
	if err != nil {
		return nil, err
	}
	var names, ids []string
	for _, entry := range splitNul(listing) {
		facts, name, _ := strings.Cut(entry, "\t") // The facts are the mode, the type and the object's id.
		if strings.HasPrefix(facts, modeFile) {
			names = append(names, name)
			ids = append(ids, strings.Fields(facts)[2])
		}
	}
	if names == nil {
		return nil, nil
	}

	cmd := command(ctx, string(m), nil, "cat-file", "--batch=%(objectsize)")
	cmd.Stdin = strings.NewReader(strings.Join(ids, "\n") + "\n")
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	files, err := readBatch(bufio.NewReader(out), names)
	if err != nil {
		return nil, errors.Join(err, cmd.Wait())
	}
	if err := cmd.Wait(); err != nil {
		return nil, fmt.Errorf("git cat-file: %w", err)
	}
	return files, nil
}

// readBatch reads an object for each name from the output of git cat-file: a line with its size, its content, and a newline.
func readBatch(batch *bufio.Reader, names []string) (map[string]string, error) {
	files := map[string]string{}
	for _, name := range names {
		var size int64
		if _, err := fmt.Fscanln(batch, &size); err != nil {
			return nil, fmt.Errorf("read the size of %s from git: %w", name, err)
		}
		// If the pipe fails in the content, it fails again at the newline, where the error is checked.
		content := io.LimitReader(batch, size)
		files[name], _ = textfile.Prefix(content, schema.ReadLimit)
		_, _ = io.Copy(io.Discard, content)
		if _, err := batch.ReadByte(); err != nil {
			return nil, fmt.Errorf("read %s from git: %w", name, err)
		}
	}
	return files, nil
}

// Export writes a commit's files into dir, by way of an empty scratch file.
func (m Mirror) Export(ctx context.Context, commit, dir string, scratch *os.File, limits archive.Limits) error {
	_, err := git(ctx, string(m), "archive", "--format=tar.gz", "--prefix=top/", "--output="+scratch.Name(), commit)
	if err != nil {
		return err
	}
	return archive.UnpackTarGz(scratch, dir, limits)
}
