package baseline

import (
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/result"
	"sync"
	"time"
)

// A job can print faster than lines can be given their shapes, and must not wait for that.
const (
	// freeBytes is how much of a job's output is read whatever that costs.
	freeBytes = 64 << 10
	// Beyond that, reading may take one part in timeShare of the time for which the job has run.
	timeShare = 100
)

// Job reads the log of a job while it runs. It passes over output that comes too fast. It is safe for concurrent use.
type Job struct {
	mu       sync.Mutex
	recorder *recorder
	lines    *logline.Splitter
	// step is the one whose lines are being split.
	step int

	now     func() time.Time
	started time.Time
	// spent is the time that reading has taken, and read the bytes that it has covered.
	spent time.Duration
	read  int64
	// skipped has the steps of which something was passed over.
	skipped map[int]bool
	// failed has the steps of which nothing may be kept.
	failed map[int]bool
}

// NewJob returns a reader for a job that starts now, on the runner of that name.
func NewJob(runner string, now func() time.Time) *Job {
	j := &Job{recorder: newRecorder(), now: now, started: now(), skipped: map[int]bool{}, failed: map[int]bool{}}
	j.lines = logline.NewSplitter(j.readLine)
	if isVersion(runner) {
		j.recorder.facts.note(fact{family: runners, name: runnerName, version: runner})
	}
	return j
}

// Log takes masked lines that each end in LF. Step 0 stands for Baton's own lines, which are few and are always read.
func (j *Job) Log(step int, lines []byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	began := j.now()
	isOverBudget := j.read >= freeBytes && j.spent > began.Sub(j.started)/timeShare
	if step != 0 && isOverBudget {
		j.skipped[step] = true
		j.recorder.facts.partial = true
		return
	}
	j.split(step, lines)
	j.spent += j.now().Sub(began)
}

// Fail says that a step has failed, or a step inside it. Its lines are then not kept, even if the job passes.
func (j *Job) Fail(step int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.failed[step] = true
	j.recorder.step(step).failed = true
}

// EndStep takes a step's last lines. It reads them only if some of the step's output was passed over.
func (j *Job) EndStep(step int, last []byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	began := j.now()
	if j.skipped[step] {
		j.split(step, last)
	}
	j.recorder.endStep(step)
	j.spent += j.now().Sub(began)
}

func (j *Job) split(step int, lines []byte) {
	j.step = step
	j.read += int64(len(lines))
	if j.failed[step] { // A child of the step may write after its end.
		j.recorder.step(step).failed = true
	}
	_, _ = j.lines.Write(lines) // It never fails.
}

func (j *Job) readLine(text []byte, _ int64) { j.recorder.add(j.step, text) }

// Sketch ends a job that has passed. IsSecret knows the secrets that were masked only after they were printed.
func (j *Job) Sketch(isSecret func(text string) bool) *Sketch {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.recorder.sketch(isSecret)
}

// ChangesSince returns what the log so far shows to be different from a pass, which may be nil.
func (j *Job) ChangesSince(passed *Sketch, isSecret func(text string) bool) []result.Change {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.recorder.facts.changesSince(passed, isSecret)
}
