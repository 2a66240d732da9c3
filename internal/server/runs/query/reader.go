// Package query is how the API, the pages and the checks read a server's runs. It finds runs, jobs, logs and runners,
// and describes them as users see them: with findings, and with why each job waits. It changes nothing.
package query

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"baton/internal/server/repos"
	"baton/internal/server/runs/logstore"
	"baton/internal/server/runs/store"
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
)

// Plans reads the plans of runs. The scheduler does that.
type Plans interface {
	ReadPlan(ctx context.Context, runID int64) (*plan.Planner, error)
}

// Reader answers questions about runs. It is safe for concurrent use.
type Reader struct {
	// db is the viewers' share of the database. What a job asks for is read from direct, and waits for no viewer.
	db     database.Share
	direct database.DB
	plans  Plans
	logs   *logstore.Reader

	outlines *outlines
	// readingPlan and readingHistory each let one caller at a time do that.
	readingPlan, readingHistory *semaphore.Weighted
}

// NewReader returns a reader of the runs in a database.
func NewReader(db database.DB, plans Plans, blobs blob.Store) *Reader {
	share := db.NewShare()
	return &Reader{
		db:             share,
		direct:         db,
		plans:          plans,
		logs:           logstore.NewReader(share, blobs),
		outlines:       newOutlines(),
		readingPlan:    semaphore.NewWeighted(1),
		readingHistory: semaphore.NewWeighted(1),
	}
}

// Run returns the latest attempt of one of a repository's runs. The zero Repository stands for any.
func (r *Reader) Run(ctx context.Context, repository repos.Repository, id int64) (store.Run, error) {
	run, err := store.RunByID(ctx, r.db, id)
	if err != nil {
		return store.Run{}, err
	}
	if repository.ID != 0 && run.RepositoryID != repository.ID {
		return store.Run{}, usererr.NotFound.Errorf("%s has no run %d", repository.Name, id)
	}
	return run, nil
}

// Attempt returns one of a run's attempts. With the number 0, it returns the latest.
func (r *Reader) Attempt(ctx context.Context, latest store.Run, number int) (store.Run, error) {
	return latest.At(ctx, r.db, number)
}

// FilterOf returns the filter for those of GitHub's parameters that both the API and the list of runs take.
func FilterOf(parameters url.Values) store.RunFilter {
	get := func(name string) string { return strings.TrimSpace(parameters.Get(name)) }
	return store.RunFilter{
		Actor:   get("actor"),
		Branch:  get("branch"),
		Event:   get("event"),
		HeadSHA: get("head_sha"),
		Status:  get("status"),
	}
}

// CheckStatus refuses a status to filter by that GitHub does not have.
func CheckStatus(status string) error {
	const (
		used = "queued pending waiting in_progress completed success failure cancelled skipped action_required"
		// GitHub has these too, but no run here is ever in one.
		unused = "neutral stale timed_out requested startup_failure"
	)
	if status != "" && !slices.Contains(strings.Fields(used+" "+unused), status) {
		return usererr.Invalid.Errorf("a status is one of: %s", used)
	}
	return nil
}

// Runs returns a page of the runs that a filter lets through, the newest first.
func (r *Reader) Runs(ctx context.Context, filter store.RunFilter, page database.Page) ([]store.Run, error) {
	return store.SearchRuns(ctx, r.db, filter, page)
}

// CountRuns counts the runs that a filter lets through. Unlike that of Runs, its cost grows with their number.
func (r *Reader) CountRuns(ctx context.Context, filter store.RunFilter) (int, error) {
	return store.CountMatchingRuns(ctx, r.db, filter)
}

// Causes returns the causes for which an attempt's jobs have failed.
func (r *Reader) Causes(ctx context.Context, attempt store.Run) ([]result.Cause, error) {
	return attempt.FailureCauses(ctx, r.db)
}

// AwaitedEnvironments returns the environments for which an attempt's jobs need a review.
func (r *Reader) AwaitedEnvironments(ctx context.Context, attempt store.Run) ([]repos.Environment, error) {
	jobs, err := attempt.AwaitingReview(ctx, r.db)
	if err != nil {
		return nil, fmt.Errorf("read the jobs of run %d that wait for a review: %w", attempt.ID, err)
	}
	all, err := repos.Repository{ID: attempt.RepositoryID}.Environments(ctx, r.db)
	if err != nil {
		return nil, err
	}

	var awaited []repos.Environment
	for _, environment := range all {
		deploysThere := func(job store.Job) bool { return strings.EqualFold(job.Facts.Environment, environment.Name) }
		if slices.ContainsFunc(jobs, deploysThere) {
			awaited = append(awaited, environment)
		}
	}
	return awaited, nil
}

// Fleet returns every runner, with what it is doing.
func (r *Reader) Fleet(ctx context.Context) (store.Fleet, error) {
	return store.ReadFleet(ctx, r.db, time.Now())
}

// Runner returns the runner that has a name or an id, with what it is doing.
func (r *Reader) Runner(ctx context.Context, nameOrID string) (store.Standing, error) {
	return store.ReadStanding(ctx, r.db, nameOrID, time.Now())
}

// LeaseOfJobKey returns the lease that a job's token names.
func (r *Reader) LeaseOfJobKey(ctx context.Context, jobKey string) (store.Lease, error) {
	return store.LeaseOfJobKey(ctx, r.direct, jobKey)
}

// ReadLog passes on the log of a try from an offset up to its present end.
// Unless the offset is within a line, each block holds whole lines. A block is valid only until emit returns.
// Emit must not wait for a peer.
func (r *Reader) ReadLog(ctx context.Context, try store.Lease, offset int64, emit func(block []byte) error) error {
	return r.logs.Read(ctx, try.Log(), offset, emit)
}

// StreamLog is ReadLog for whoever sends the log to a peer. A very long line comes in several blocks.
func (r *Reader) StreamLog(ctx context.Context, try store.Lease, offset int64, emit func(block []byte) error) error {
	return r.logs.Stream(ctx, try.Log(), offset, emit)
}

// WriteLog writes the log of a try as GitHub has it, which is without the number of each line's step.
func (r *Reader) WriteLog(ctx context.Context, w io.Writer, try store.Lease) error {
	var stripper logs.Stripper
	return r.StreamLog(ctx, try, 0, func(block []byte) error { return stripper.Write(w, block) })
}

// LocateLine returns the offset and the number of a line of a try's log, at or shortly before the one asked for.
func (r *Reader) LocateLine(ctx context.Context, try store.Lease, line int64) (offset, number int64, err error) {
	return r.logs.Locate(ctx, try.Log(), line)
}
