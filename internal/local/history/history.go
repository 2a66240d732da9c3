// Package history keeps the logs and reports of recent local runs, and the folders in which they work.
package history

import (
	"baton/internal/base/filelock"
	"baton/internal/base/filetree"
	"baton/internal/engine/report"
	"cmp"
	"context"
	"encoding/json"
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
	// Dir outlives the run. WorkDir does not.
	Dir, WorkDir string

	lock *os.File
}

// Begin gives a run the next number and its folders.
func Begin(home string) (*Run, error) {
	err := cmp.Or(os.MkdirAll(filepath.Join(home, "runs"), 0o700), os.MkdirAll(filepath.Join(home, "work"), 0o700))
	if err == nil {
		home, err = filepath.EvalSymlinks(home) // so that $GITHUB_WORKSPACE equals `pwd -P`
	}
	if err != nil {
		return nil, fmt.Errorf("%w; set BATON_HOME to a folder that you can write", err)
	}
	r := &Run{Home: home, Number: slices.Max(append(Numbers(home), 0))}
	for err = fs.ErrExist; errors.Is(err, fs.ErrExist); {
		r.Number++
		r.Dir = Dir(home, r.Number)
		r.WorkDir = workDir(home, r.Number)
		err = os.Mkdir(r.Dir, 0o700)
	}
	if err != nil {
		return nil, err
	}
	if r.lock, err = filelock.Acquire(context.Background(), filepath.Join(r.Dir, lockFile)); err != nil {
		return nil, err
	}
	return r, cmp.Or(filetree.Remove(r.WorkDir), os.Mkdir(r.WorkDir, 0o700))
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
	entries, _ := os.ReadDir(dir) // before the first run there is no such folder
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

func (r *Run) prune(total int64) error {
	var errs []error
	older := slices.DeleteFunc(Numbers(r.Home), func(number int) bool { return number >= r.Number })
	for i, number := range older {
		dir := Dir(r.Home, number)
		recorded, _ := os.ReadFile(filepath.Join(dir, lockFile))
		size, err := strconv.ParseInt(string(recorded), 10, 64)
		if err != nil {
			size = sizeOf(dir)
		}
		total += size
		if (i+1 >= MaxRuns || total > MaxBytes) && !inProgress(r.Home, number) {
			errs = append(errs, filetree.Remove(dir))
		}
	}
	return errors.Join(errs...)
}

func sizeOf(dir string) (size int64) {
	entries, _ := os.ReadDir(dir) // another Baton may be removing it
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

// ReportFile is in the folder of a run that has ended.
const ReportFile = "report.json"

// Report reads a run's.
func Report(home string, number int) (r report.Report, err error) {
	text, err := os.ReadFile(filepath.Join(Dir(home, number), ReportFile))
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	return r, err
}
