package cli

import (
	"baton/internal/base/notify"
	"baton/internal/engine/report"
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"context"
	"fmt"
	"time"
)

const (
	// followPause is the time between two looks at a run.
	followPause = 100 * time.Millisecond
	// outagePause takes its place while the server cannot be reached.
	outagePause = 500 * time.Millisecond
)

// onChange is given a run as it stands, and those of its jobs that may have changed. It must not keep the run's jobs.
type onChange func(run query.Run, changed []report.Job) error

// follow passes on an attempt as it is at first, and then each time that it may have changed, until it has ended.
// It waits out a server that is away. Of a large run it keeps only the jobs current, and not the findings.
func follow(ctx context.Context, source runSource, start query.Followed, notice onChange) (query.Run, error) {
	f := follower{source: source}
	f.take(start)
	var wasAway bool
	for {
		err := f.passOn(notice)
		if err == nil && f.run.Status == store.Completed {
			return f.run, nil
		}
		if err == nil {
			err = f.look(ctx)
		}

		wasAway, err = waitOut(ctx, err, wasAway)
		if err != nil {
			return query.Run{}, err
		}
	}
}

// waitOut pauses after a failure that may pass, and complains of the first in a row. It returns any other failure.
func waitOut(ctx context.Context, failure error, wasAway bool) (isAway bool, err error) {
	if !restclient.Passing(failure) {
		return false, failure
	}
	if !wasAway {
		complain(fmt.Errorf("%w (trying on)", failure))
	}
	if !notify.Sleep(ctx, outagePause) {
		return true, exitInterrupted
	}
	return true, nil
}

// patiently does something, and does it again for as long as the server is away.
func patiently(ctx context.Context, do func() error) error {
	for wasAway := false; ; {
		var err error
		wasAway, err = waitOut(ctx, do(), wasAway)
		if !wasAway || err != nil {
			return err
		}
	}
}

// jobKey tells the jobs of a run apart. A local run can have several workflows.
type jobKey struct{ workflow, key string }

func keyOfJob(job report.Job) jobKey { return jobKey{workflow: job.Workflow, key: job.Key} }

// follower keeps a copy of an attempt current. It reads a small run again at each change, and of a large one only the changes.
type follower struct {
	source runSource
	run    query.Run
	// tag is that of the last outline. The cursor is nil until the run is large.
	tag    string
	cursor *int64
	// positions has the place of each job among the run's.
	positions map[jobKey]int
	// isBehind says that more changes are waiting.
	isBehind bool

	// hasNews says that the run is yet to be passed on, with the jobs that have changed.
	hasNews bool
	changed []report.Job
}

// passOn keeps the news if notice fails, since that may not have got through them.
func (f *follower) passOn(notice onChange) error {
	if !f.hasNews {
		return nil
	}
	if err := notice(f.run, f.changed); err != nil {
		return err
	}
	f.hasNews = false
	return nil
}

// look waits a while for a change.
func (f *follower) look(ctx context.Context) error {
	if !f.isBehind && !notify.Sleep(ctx, followPause) {
		return exitInterrupted
	}
	attempt := uint(f.run.Attempt)
	if f.cursor != nil {
		changes, err := f.source.changes(ctx, f.run.ID, attempt, *f.cursor)
		if err != nil {
			return err
		}
		f.apply(changes)
		return nil
	}

	outline, tag, err := f.source.outline(ctx, f.run.ID, attempt, f.tag)
	if err != nil {
		return err
	}
	f.tag = tag
	if outline != nil {
		f.take(*outline)
	}
	return nil
}

func (f *follower) take(outline query.Followed) {
	f.run = outline.Run
	f.cursor = outline.Cursor
	f.hasNews = true
	f.changed = outline.Jobs
	f.positions = map[jobKey]int{}
	for i, job := range outline.Jobs {
		f.positions[keyOfJob(job)] = i
	}
}

// apply puts the jobs that are new at the end. The run has not ended for its follower until that has every change.
func (f *follower) apply(changes query.Changes) {
	f.cursor = &changes.Cursor
	f.isBehind = changes.More
	f.hasNews = true
	f.changed = changes.Jobs
	if !changes.More {
		f.run.Run = changes.Run
	}
	for _, job := range changes.Jobs {
		if i, known := f.positions[keyOfJob(job)]; known {
			f.run.Jobs[i] = job
			continue
		}
		f.positions[keyOfJob(job)] = len(f.run.Jobs)
		f.run.Jobs = append(f.run.Jobs, job)
	}
}
