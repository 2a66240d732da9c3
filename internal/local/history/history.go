// Package history keeps the logs and reports of recent local runs, and the folders in which they work.
package history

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
	"strconv"
)

// The newest run is always kept; older ones while they fit both limits.
const (
	MaxRuns  = 20
	MaxBytes = 2 << 30
)

// lockFile is locked while its run is in progress, and afterwards holds the run's size.
const lockFile = ".lock"

// Home returns the folder that holds all that Baton stores on this machine.
func Home() (string, error) {
	if home := os.Getenv("BATON_HOME"); home != "" {
		return filepath.Abs(home)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w; set BATON_HOME to a folder for Baton's logs and workspaces", err)
	}
	return filepath.Join(cache, "baton"), nil
}

// Run is the place of one run in progress.
type Run struct {
	Number int
	Home   string
	// Dir holds the logs and the report, and outlives the run.
	Dir string
	// WorkDir holds the workspaces, and is removed when the run ends.
	WorkDir string

	lock *os.File
	// savedProgress is the content of the run's progress file.
	savedProgress []byte
}

// Begin gives a run the next number and its folders.
func Begin(home string) (*Run, error) {
	home, err := prepareHome(home)
	if err != nil {
		return nil, fmt.Errorf("%w; set BATON_HOME to a folder that you can write", err)
	}
	number, err := claimNumber(home)
	if err != nil {
		return nil, fmt.Errorf("make the run's folder: %w", err)
	}

	r := &Run{Number: number, Home: home, Dir: Dir(home, number), WorkDir: workDir(home, number)}
	r.lock, err = filelock.Acquire(context.Background(), filepath.Join(r.Dir, lockFile))
	if err != nil {
		return nil, fmt.Errorf("lock the run's folder: %w", err)
	}
	if err := filetree.Remove(r.WorkDir); err != nil {
		return nil, errors.Join(fmt.Errorf("clear the run's work folder: %w", err), r.lock.Close())
	}
	if err := os.Mkdir(r.WorkDir, 0o700); err != nil {
		return nil, errors.Join(fmt.Errorf("make the run's work folder: %w", err), r.lock.Close())
	}
	return r, nil
}

// prepareHome makes the home's folders. It returns the home's path without links, so that $GITHUB_WORKSPACE equals `pwd -P`.
func prepareHome(home string) (string, error) {
	for _, folder := range []string{"runs", "work"} {
		if err := os.MkdirAll(filepath.Join(home, folder), 0o700); err != nil {
			return "", err
		}
	}
	return filepath.EvalSymlinks(home)
}

// claimNumber takes the next free number by making its folder. Of two processes that try the same one, only one succeeds.
func claimNumber(home string) (int, error) {
	highest := slices.Max(append(Numbers(home), 0))
	for number := highest + 1; ; number++ {
		err := os.Mkdir(Dir(home, number), 0o700)
		if !errors.Is(err, fs.ErrExist) {
			return number, err
		}
	}
}

// Dir returns the folder of a run's logs and report.
func Dir(home string, number int) string {
	return filepath.Join(home, "runs", strconv.Itoa(number))
}

func workDir(home string, number int) string {
	return filepath.Join(home, "work", strconv.Itoa(number))
}

// Numbers lists the runs that are kept, newest first.
func Numbers(home string) []int { return numbered(filepath.Join(home, "runs")) }

func numbered(dir string) []int {
	var numbers []int
	entries, _ := os.ReadDir(dir) // Before the first run there is no such folder.
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	slices.Reverse(numbers)
	return numbers
}

// inProgress reports whether some process holds a run's lock.
func inProgress(home string, number int) bool {
	file, err := filelock.Try(filepath.Join(Dir(home, number), lockFile))
	if err == nil {
		_ = file.Close()
	}
	return errors.Is(err, filelock.ErrHeld)
}

// Tidy removes the runs that no longer fit, and has remove deal with the work
// folder of each run whose Baton was killed. It can go on beside the run.
func (r *Run) Tidy(remove func(workDir string) error) error {
	var errs []error
	for _, number := range numbered(filepath.Join(r.Home, "work")) {
		if number != r.Number && !inProgress(r.Home, number) {
			errs = append(errs, remove(workDir(r.Home, number)))
		}
	}
	return errors.Join(append(errs, r.prune(0))...)
}

// End removes the work folder, and the runs that no longer fit beside this one.
func (r *Run) End() error {
	size := sizeOf(r.Dir)
	_, err := r.lock.WriteString(strconv.FormatInt(size, 10))
	return errors.Join(err, filetree.Remove(r.WorkDir), r.lock.Close(), r.prune(size))
}

// prune removes the older runs that no longer fit. Total is the size of this run.
func (r *Run) prune(total int64) error {
	var errs []error
	older := slices.DeleteFunc(Numbers(r.Home), func(number int) bool { return number >= r.Number })
	for i, number := range older {
		dir := Dir(r.Home, number)
		total += recordedSize(dir)
		if (i+1 >= MaxRuns || total > MaxBytes) && !inProgress(r.Home, number) {
			errs = append(errs, filetree.Remove(dir))
		}
	}
	return errors.Join(errs...)
}

// recordedSize returns the size that a run noted at its end, and measures the folder of a run that noted none.
func recordedSize(dir string) int64 {
	recorded, _ := os.ReadFile(filepath.Join(dir, lockFile)) // A missing file is like an empty one.
	size, err := strconv.ParseInt(string(recorded), 10, 64)
	if err != nil {
		return sizeOf(dir)
	}
	return size
}

func sizeOf(dir string) int64 {
	var size int64
	for _, file := range filesIn(dir) {
		size += file.Size()
	}
	return size
}

// filesIn describes the entries of a folder. It passes over what it cannot read, which another Baton may be removing.
func filesIn(dir string) []fs.FileInfo {
	var files []fs.FileInfo
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	return files
}
