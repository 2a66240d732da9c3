package history

import (
	"baton/internal/base/filetree"
	"baton/internal/engine/drive"
	"baton/internal/engine/report"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	// ReportFile is in the folder of a run that has ended in order.
	ReportFile = "report.json"
	// progressFile holds a run's report so far. It is there while the run goes on, and stays if its process is killed.
	progressFile = "progress.json"
)

// ErrNotKept means that a run never existed, or has been removed.
var ErrNotKept = errors.New("the run is not kept")

// SaveProgress lets other processes see how the run stands. It must not be called concurrently.
func (r *Run) SaveProgress(soFar *report.Report) error {
	data, err := json.Marshal(soFar)
	if err != nil {
		return fmt.Errorf("encode the run's progress: %w", err)
	}
	if bytes.Equal(data, r.savedProgress) {
		return nil
	}
	if err := filetree.WriteAtomically(filepath.Join(r.Dir, progressFile), data); err != nil {
		return fmt.Errorf("store the run's progress: %w", err)
	}
	r.savedProgress = data
	return nil
}

// SaveReport stores the report of a run that has ended, in place of its progress.
func (r *Run) SaveReport(done *report.Report) error {
	if err := WriteReport(filepath.Join(r.Dir, ReportFile), done); err != nil {
		return err
	}
	_ = os.Remove(filepath.Join(r.Dir, progressFile)) // If it stays, readers still prefer the report.
	return nil
}

// WriteReport stores a report as JSON.
func WriteReport(path string, r *report.Report) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return fmt.Errorf("encode the report: %w", err)
	}
	return os.WriteFile(path, append(data, '\n'), 0o666)
}

// Report reads the report of a run that has ended in order.
func Report(home string, number int) (report.Report, error) {
	return readReport(filepath.Join(Dir(home, number), ReportFile))
}

func readReport(path string) (report.Report, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return report.Report{}, err
	}
	var r report.Report
	if err := json.Unmarshal(text, &r); err != nil {
		return report.Report{}, fmt.Errorf("read %s: %w", path, err)
	}
	return r, nil
}

// Read returns a run as it stands. One that is in progress has no conclusion. One whose process was killed has failed.
func Read(home string, number int) (report.Report, error) {
	if done, err := Report(home, number); err == nil {
		return done, nil
	}

	// A run takes its lock, writes its progress, writes its report, removes its progress and lets go of the lock.
	// Looking in this order, a run that begins or ends meanwhile is never taken for one that was killed.
	dir := Dir(home, number)
	soFar, err := readReport(filepath.Join(dir, progressFile))
	logs := listLogs(dir)
	hasProgress := err == nil
	hasBegun := hasProgress || len(logs) > 0
	alive := hasBegun && inProgress(home, number)
	done, err := Report(home, number)
	if err == nil {
		return done, nil
	}
	// A report that is half written has its run's progress beside it. Any other that cannot be read is damaged.
	if !errors.Is(err, fs.ErrNotExist) && !hasProgress && !alive {
		return report.Report{}, err
	}
	if !hasBegun {
		return report.Report{}, ErrNotKept
	}

	if soFar.Number == 0 { // An older Baton recorded nothing but logs until a run's end.
		soFar = report.Report{Version: report.Version, Number: number, Started: lockTime(dir), Jobs: []report.Job{}}
	}
	if alive {
		soFar.Findings, soFar.Notices = drive.Explain(soFar.Jobs, nil)
		return soFar, nil
	}
	return concludeKilled(soFar, dir, logs), nil
}
