package coordinator

import (
	"baton/internal/base/logs"
	"baton/internal/engine/plan"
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

// lease is one job on its way through a runner. It implements runner.Lease.
type lease struct {
	coordinator *Coordinator
	member      plan.Member
	name        string
	logPath     string
	cancelled   context.Context
	cancel      context.CancelCauseFunc

	openLog func() (*logs.File, error)

	// The coordinator's mutex guards these.
	spec    *job.Spec
	claimed bool
	outcome result.Job
}

var unsafeInFileName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^A-Za-z0-9_.]+`) })

func (l *lease) specify(place *plan.Place) error {
	c := l.coordinator
	planner := c.Runs[l.member.Run].Planner
	secrets, err := planner.Secrets(place, c.Secrets)
	l.name = c.label(l.member.Run, place)
	l.spec = &job.Spec{
		ID:         len(c.leases),
		Workflow:   place.Workflow,
		Job:        place.Definition,
		Leg:        *place.Leg,
		Contexts:   planner.Contexts(place),
		Secrets:    secrets,
		CacheModes: place.CacheModes(),
		PassKey:    job.PassKey(c.Runs[l.member.Run].Workflow.Location.Path, place),
		Masks:      job.Masks(c.Secrets), // a host job can come across a secret that was not passed to it
	}
	return err
}

func (l *lease) claim() {
	slug := strings.Trim(unsafeInFileName().ReplaceAllString(l.name, "-"), "-")
	l.logPath = filepath.Join(l.coordinator.LogDir, fmt.Sprintf("%d-%.80s.log", l.spec.ID, slug))
	l.openLog = sync.OnceValues(func() (*logs.File, error) { return logs.Create(l.logPath, logs.MaxSize) })
	l.claimed = true
	l.outcome.Started = time.Now()
}

func (l *lease) Spec() *job.Spec { return l.spec }

func (l *lease) Cancelled() context.Context { return l.cancelled }

func (l *lease) Log(step int, lines []byte) {
	if file, err := l.openLog(); err == nil { // Finish reports the error
		file.Append(step, lines)
		l.coordinator.Observer.LogGrew(l.name, l.logPath)
	}
}

func (l *lease) Replay(to io.Writer) {
	if file, err := os.Open(l.logPath); err == nil { // Finish reports a log that is incomplete
		_, _ = io.Copy(to, file)
		_ = file.Close()
	}
}

func (l *lease) Step(step result.Step) {
	l.coordinator.mu.Lock()
	defer l.coordinator.mu.Unlock()
	for len(l.outcome.Steps) < step.Number {
		l.outcome.Steps = append(l.outcome.Steps, result.Step{})
	}
	l.outcome.Steps[step.Number-1] = step
}

func (l *lease) Finish(outcome result.Job) {
	c := l.coordinator
	file, err := l.openLog()
	if err == nil {
		err = file.Close()
		c.Observer.LogGrew(l.name, l.logPath)
	}
	if err != nil {
		outcome.Notices = append(outcome.Notices, "The log is incomplete: "+err.Error())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.complete(l, outcome)
	c.advance()
}
