package git

import (
	"baton/internal/base/filelock"
	"baton/internal/base/filetree"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// compactedFile, in a mirror, has the time of the last Compact.
	compactedFile   = "baton-compacted"
	compactInterval = 7 * 24 * time.Hour
	// keptRefs starts the names of the refs that hold the commits which Compact must keep.
	keptRefs = "refs/baton/kept/"
)

// change calls work with the mirror's lock, and creates the mirror if need be.
// A git that fails or is killed leaves files behind, so they are removed before the work and after a failure.
func (m Mirror) change(ctx context.Context, work func() error) error {
	lock, err := m.Lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	m.removeDebris()
	if !m.Exists() {
		if _, err := git(ctx, "", "init", "--quiet", "--bare", "--template=", string(m)); err != nil {
			return err
		}
	}
	if err := work(); err != nil {
		m.removeDebris()
		return err
	}
	return nil
}

// Tidy removes what a killed git has left in the mirror, unless someone is changing it.
func (m Mirror) Tidy() {
	if lock, err := filelock.Try(m.lockFile()); err == nil {
		defer lock.Close()
		m.removeDebris()
	}
}

// removeDebris removes git's temporary files, which can be as large as the repository, and its locks, which would
// fail every later fetch. The caller holds the mirror's lock. What cannot be removed shows in git's next error.
func (m Mirror) removeDebris() {
	_ = fs.WalkDir(os.DirFS(string(m)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !m.isDebris(name) {
			return nil //nolint:nilerr // The mirror may not exist yet.
		}
		_ = filetree.Remove(filepath.Join(string(m), name))
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
}

// isDebris reports whether a path in the mirror, with slashes, is of use only to a git that is running.
func (m Mirror) isDebris(name string) bool {
	base := name[strings.LastIndexByte(name, '/')+1:]
	switch {
	case strings.HasSuffix(name, ".lock"): // No ref can have such a name.
		return true
	case name == base:
		return name == "gc.pid" || name == "gc.log" || name == "packed-refs.new" || strings.HasPrefix(name, "shallow_")
	case !strings.HasPrefix(name, "objects/"):
		return false
	case strings.HasSuffix(name, ".pack") && strings.HasPrefix(base, "pack-"): // A pack gets its index last.
		_, err := os.Stat(filepath.Join(string(m), strings.TrimSuffix(name, ".pack")+".idx"))
		return errors.Is(err, fs.ErrNotExist)
	}
	return strings.HasPrefix(base, "tmp_") || strings.HasPrefix(base, ".tmp-") || strings.HasSuffix(base, ".keep")
}

// IsDueForCompacting reports whether a week has passed since the mirror was created or last compacted.
func (m Mirror) IsDueForCompacting() bool {
	for _, name := range []string{compactedFile, "HEAD"} {
		if info, err := os.Stat(filepath.Join(string(m), name)); err == nil {
			return time.Since(info.ModTime()).Abs() > compactInterval
		}
	}
	return false
}

// Compact removes the objects that no branch or tag leads to, nor any of the commits that needed returns.
// Objects that came in the last day stay too, since a run of them may be about to start.
// It calls needed with the mirror's lock, and gives up if that fails.
func (m Mirror) Compact(ctx context.Context, needed func() ([]string, error)) error {
	return m.change(ctx, func() error {
		commits, err := needed()
		if err != nil {
			return err
		}
		// The time is noted first, so that a mirror which cannot be compacted is not tried again and again.
		if err := os.WriteFile(filepath.Join(string(m), compactedFile), nil, 0o666); err != nil {
			return err
		}
		if err := m.keepOnly(ctx, commits); err != nil {
			return fmt.Errorf("mark the commits to keep: %w", err)
		}
		args := slices.Concat(frugalPacking(), []string{"-c", "gc.cruftPacks=true", "gc", "--quiet", "--prune=1.day.ago"})
		_, err = gitWithHelpers(ctx, string(m), nil, args...)
		return err
	})
}

// frugalPacking returns the settings that keep git from taking all cores and memory while it packs objects.
func frugalPacking() []string {
	return []string{
		"-c", "pack.threads=1",
		"-c", "pack.windowMemory=64m",
		"-c", "pack.deltaCacheSize=32m",
		"-c", "core.fsync=all",
	}
}

// keepOnly gives a ref to each of the commits that no branch or tag leads to, and removes the other such refs.
func (m Mirror) keepOnly(ctx context.Context, commits []string) error {
	wanted := map[string]bool{}
	var input strings.Builder
	for _, commit := range commits {
		if IsCommitID(commit) && !wanted[commit] {
			wanted[commit] = true
			fmt.Fprintln(&input, commit)
		}
	}
	adrift, err := gitWithInput(ctx, string(m), input.String(),
		"rev-list", "--ignore-missing", "--stdin", "--not", "--branches", "--tags")
	if err != nil {
		return err
	}
	earlier, err := git(ctx, string(m), "for-each-ref", "--format=%(objectname)", keptRefs)
	if err != nil {
		return err
	}

	var updates strings.Builder
	for commit := range strings.FieldsSeq(earlier) {
		if !wanted[commit] {
			fmt.Fprintf(&updates, "delete %s%s\n", keptRefs, commit)
		}
	}
	for commit := range strings.FieldsSeq(adrift) {
		if wanted[commit] {
			fmt.Fprintf(&updates, "update %s%s %[2]s\n", keptRefs, commit)
		}
	}
	_, err = gitWithInput(ctx, string(m), updates.String(), "update-ref", "--stdin")
	return err
}
