package coordinator

import (
	"baton/internal/base/logs"
	"baton/internal/engine/policy"
	"baton/internal/engine/result"
	"baton/internal/job"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"
)

// lease is one try of a job. It implements runner.Lease.
type lease struct {
	coordinator *Coordinator
	job         *queuedJob
	logPath     string
	openLog     func() (*logs.File, error)

	// The coordinator's mutex guards outcome, which has the steps so far until the try ends.
	outcome result.Job
}

// beginTry gives a job a new lease. The caller holds the mutex.
func (c *Coordinator) beginTry(queued *queuedJob) *lease {
	path := filepath.Join(c.config.LogDir, logName(queued.spec.ID, queued.name, len(queued.tries)+1))
	l := &lease{
		coordinator: c,
		job:         queued,
		logPath:     path,
		openLog:     sync.OnceValues(func() (*logs.File, error) { return logs.Create(path, logs.MaxSize) }),
		outcome:     result.Job{Started: time.Now()},
	}
	queued.state = running
	queued.tries = append(queued.tries, l)
	return l
}

var unsafeInFileName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^A-Za-z0-9_.]+`) })

// logName returns the name of a try's log file, such as "3-test-3.12.log" or, for a retry, "3-test-3.12.try2.log".
func logName(id int, name string, try int) string {
	slug := strings.Trim(unsafeInFileName().ReplaceAllString(name, "-"), "-")
	if try == 1 {
		return fmt.Sprintf("%d-%.80s.log", id, slug)
	}
	return fmt.Sprintf("%d-%.80s.try%d.log", id, slug, try)
}

// Spec and Resources need no lock, since nothing changes them while a try runs.
func (l *lease) Spec() *job.Spec { return l.job.spec }

func (l *lease) Resources() policy.Resources { return l.job.resources }

func (l *lease) Cancelled() context.Context { return l.job.cancelled }

func (l *lease) Log(step int, lines []byte) {
	file, err := l.openLog()
	if err != nil {
		return // The job's notices will say so.
	}
	file.Append(step, lines)
	l.coordinator.config.Observer.LogGrew(l.job.name, l.logPath)
}

func (l *lease) Replay(to io.Writer) {
	file, err := os.Open(l.logPath)
	if err != nil {
		return // The job's notices will say so.
	}
	defer file.Close()
	_, _ = io.Copy(to, file) // The caller asks only for as much as there is.
}

func (l *lease) Step(step result.Step) {
	l.coordinator.mu.Lock()
	defer l.coordinator.mu.Unlock()
	for len(l.outcome.Steps) < step.Number {
		l.outcome.Steps = append(l.outcome.Steps, result.Step{})
	}
	l.outcome.Steps[step.Number-1] = step
}

// finish ends the try, and then retries its job or ends it.
func (l *lease) finish(outcome result.Job) {
	c := l.coordinator
	c.mu.Lock()
	decision := c.decideRetry(l.job, outcome)
	c.mu.Unlock()

	if decision.Retry {
		l.Log(0, fmt.Appendf(nil, "The job will be retried in %v, as baton.yml asks.\n", decision.Delay))
	}
	if err := l.closeLog(); err != nil {
		outcome.Notices = append(outcome.Notices, "The log is incomplete: "+err.Error())
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	l.outcome = outcome
	if decision.Retry && !c.isStopping(l.job) { // A cancellation may have come while the log was closed.
		c.delay(l.job, decision)
		return
	}
	decision.Advise(outcome.Fault)
	c.end(l.job, outcome)
	c.settle()
}

func (l *lease) closeLog() error {
	file, err := l.openLog()
	if err != nil {
		return err
	}
	err = file.Close()
	l.coordinator.config.Observer.LogGrew(l.job.name, l.logPath)
	return err
}
