package query

import (
	"baton/internal/engine/drive"
	"baton/internal/engine/plan"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

const (
	// A run is large if it has more jobs than this, or if outlining and showing it reads more bytes than this.
	largeJobs  = 100
	largeBytes = 512 << 10
	// An outline of a large run lasts for a time in proportion to the work of making it.
	// So following a run costs the same share of a core, whatever its size.
	lifePerJob     = 3 * time.Millisecond
	bytesPerSecond = 2 << 20
	// redactionCost is how many bytes can be read in the time that one byte of a finding takes to redact.
	redactionCost = 50
	// jobsAtOnce is how many jobs one query reads.
	jobsAtOnce = 100
	// sizeOfJob is roughly what a job takes in memory, besides its results and its name.
	sizeOfJob = 1500
)

// ShownSummaries is how many bytes of summaries the page of a run shows.
const ShownSummaries = 1 << 20

// Outline is an attempt with all its jobs and findings, but with no summaries, and with no more of the jobs' results than
// fits a budget. Viewers share it, so none may change it.
type Outline struct {
	Run
	// Tag changes when the outline does.
	Tag string
	// Trimmed says that some jobs lack their steps, and may lack their annotations or the evidence of their faults.
	Trimmed bool

	// extras has an entry for each job that is stored, by its id.
	extras map[int64]extra
	// head is the run's JSON, up to where the first job would stand.
	head []byte
	// cursor is the number of a change that the outline has, with all before it.
	cursor      int64
	begun, made time.Time
	// read is the work of making it, in bytes read. Summarized counts the bytes of the summaries, and size those in memory.
	read, summarized, size int64
}

// extra is what an outline knows of a job, besides what users see.
type extra struct {
	// storedSize is 0 unless the outline has only a part of the job's results.
	storedSize int
	summaries  []store.Summary
	hasEnded   bool
}

// Size returns roughly how much memory the outline takes.
func (o *Outline) Size() int64 { return o.size }

// SummariesOf lists the summaries of one of the outline's jobs.
func (o *Outline) SummariesOf(jobID int64) []store.Summary { return o.extras[jobID].summaries }

// IsLarge reports whether the run is too large to be outlined at each change.
func (o *Outline) IsLarge() bool { return len(o.Jobs) > largeJobs || o.shownBytes() > largeBytes }

func (o *Outline) shownBytes() int64 { return o.read + min(o.summarized, ShownSummaries) }

// Expires returns the moment up to which the outline will do for those who follow its run.
func (o *Outline) Expires() time.Time {
	if !o.IsLarge() {
		return o.made
	}
	return o.made.Add(time.Duration(len(o.Jobs))*lifePerJob + lifeOf(o.shownBytes()))
}

func (o *Outline) expiresForWhole() time.Time {
	if !o.IsLarge() {
		return o.made
	}
	return o.Expires().Add(lifeOf(o.summarized))
}

func lifeOf(bytes int64) time.Duration { return time.Duration(bytes) * (time.Second / bytesPerSecond) }

// makeOutline reads an attempt, when its turn has come.
func (r *Reader) makeOutline(ctx context.Context, attempt store.Run) (*Outline, error) {
	o := &Outline{Run: Run{Run: attempt, Jobs: []report.Job{}}, extras: map[int64]extra{}, begun: time.Now()}
	var err error
	o.cursor, err = attempt.LastChange(ctx, r.db)
	if err != nil {
		return nil, err
	}
	ids, err := r.jobIDs(ctx, attempt)
	if err != nil {
		return nil, err
	}
	turns := r.outlines.small
	if len(ids) > largeJobs {
		turns = r.outlines.large
	}
	if err := turns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer turns.Release(1)

	reasons := newReasons(r.db)
	positions, err := r.addStoredJobs(ctx, o, ids, reasons)
	if err != nil {
		return nil, err
	}
	if err := r.addFromPlan(ctx, o, positions, reasons); err != nil {
		return nil, err
	}
	o.Reviews, err = attempt.Reviews(ctx, r.db)
	if err != nil {
		return nil, fmt.Errorf("read the reviews of run %d: %w", attempt.ID, err)
	}
	o.Findings, o.Notices = drive.Explain(o.Jobs, attempt.Notices)
	o.read += redactionCost * redactedBytes(o.Run)
	if err := r.addHistory(ctx, o.Run); err != nil {
		return nil, err
	}
	return o, o.seal()
}

// redactedBytes returns roughly how much text was redacted for a run's findings and notices.
func redactedBytes(run Run) int64 {
	size := 0
	for _, f := range run.Findings {
		quoted := result.Fault{Message: f.Summary, Evidence: f.Evidence, Tests: f.Tests, Errors: f.Errors}
		for _, text := range quoted.Texts() {
			size += len(*text)
		}
		for _, a := range f.Annotations {
			size += len(a.Message)
		}
	}
	for _, notice := range run.Notices {
		size += len(notice.Summary)
	}
	return int64(size)
}

func (r *Reader) jobIDs(ctx context.Context, attempt store.Run) ([]int64, error) {
	ids, err := store.SearchJobIDs(ctx, r.db, store.JobFilter{RunID: attempt.ID, Attempt: attempt.Attempt}, database.Page{})
	if err != nil {
		return nil, fmt.Errorf("list the jobs of run %d: %w", attempt.ID, err)
	}
	return ids, nil
}

// addStoredJobs adds the jobs that have some ids, and returns their positions by their keys.
func (r *Reader) addStoredJobs(ctx context.Context, o *Outline, ids []int64, reasons *reasons) (map[string]string, error) {
	allowance := newAllowance()
	positions := make(map[string]string, len(ids))
	o.Jobs = slices.Grow(o.Jobs, len(ids))
	for some := range slices.Chunk(ids, jobsAtOnce) {
		stored, err := r.jobsByIDs(ctx, o.Run.Run, some, allowance.trim())
		if err != nil {
			return nil, err
		}
		summaries, err := r.summariesOf(ctx, stored)
		if err != nil {
			return nil, err
		}

		for _, job := range stored {
			row := job.Row
			described, err := describeJob(ctx, job, reasons)
			if err != nil {
				return nil, err
			}
			o.Jobs = append(o.Jobs, described)
			positions[row.Leg] = row.Position

			e := extra{summaries: summaries[row.ID], hasEnded: row.Status == store.Completed}
			if allowance.trimmed[row.ID] || allowance.trimmed[row.OriginID] {
				e.storedSize = max(allowance.stored[row.ID], allowance.stored[row.OriginID])
				o.Trimmed = true
			}
			o.extras[row.ID] = e
			for _, summary := range e.summaries {
				o.summarized += summary.Size
			}
		}
	}
	for _, size := range allowance.stored {
		o.read += int64(size)
	}
	o.size = int64(allowance.spent())
	return positions, nil
}

// addFromPlan adds what only the plan knows. For most runs that have ended that is nothing, and their plans are not read.
func (r *Reader) addFromPlan(ctx context.Context, o *Outline, positions map[string]string, reasons *reasons) error {
	if o.Status == store.Completed && !slices.ContainsFunc(o.Jobs, mayFollowAnother) {
		return nil
	}
	// A plan is read outside the viewers' share of the database, so only one is read at a time.
	if err := r.readingPlan.Acquire(ctx, 1); err != nil {
		return err
	}
	planner, err := r.plans.ReadPlan(ctx, o.ID)
	r.readingPlan.Release(1)
	if err != nil && (database.IsOutage(err) || ctx.Err() != nil) {
		return fmt.Errorf("read the plan of run %d: %w", o.ID, err)
	}
	if err != nil {
		return nil //nolint:nilerr // The scheduler fails a run whose plan is unreadable, and its stored jobs say why.
	}

	for i, job := range o.Jobs {
		if mayFollowAnother(job) {
			o.Jobs[i].Reliance = planner.Reliance(job.Key, job.Fault)
		}
	}
	if o.Status == store.Completed {
		return nil
	}
	return o.addPlannedJobs(ctx, planner, positions, reasons)
}

// addPlannedJobs puts the legs about which nothing has been decided among the jobs, in the order of the files.
func (o *Outline) addPlannedJobs(
	ctx context.Context, planner *plan.Planner, positions map[string]string, reasons *reasons,
) error {
	stored := len(o.Jobs)
	for place := range planner.Legs() {
		if _, isStored := positions[place.Leg.Key]; isStored {
			continue
		}
		job := planner.Describe(place)
		job.Steps = []result.Step{}
		switch {
		case place.Leg.Status == plan.Active || place.Leg.Status == plan.Completed:
			// The plan was read after the jobs, and has moved on. The job must not vanish until the next outline has it.
			job.Conclusion = ""
			job.Tolerated = false
			job.Reason = "waiting for the server to decide on it"
		case o.Unapproved:
			const reason = "waiting for approval, since it is from a fork; 'baton runs approve %d' gives it"
			job.Reason = fmt.Sprintf(reason, o.ID)
		case place.Leg.Status == plan.Blocked:
			var err error
			job.Reason, err = reasons.ofGroup(ctx, o.RepositoryID, place.Leg.Awaited())
			if err != nil {
				return err
			}
		}
		o.Jobs = append(o.Jobs, job)
		positions[place.Leg.Key] = place.Position()
	}
	if len(o.Jobs) > stored {
		slices.SortStableFunc(o.Jobs, func(a, b report.Job) int { return cmp.Compare(positions[a.Key], positions[b.Key]) })
	}
	return nil
}

// seal gives a complete outline its head, its tag and its size.
func (o *Outline) seal() error {
	withoutJobs := o.Run
	withoutJobs.Jobs = []report.Job{}
	encoded, err := json.Marshal(withoutJobs)
	if err != nil {
		return fmt.Errorf("encode run %d: %w", o.ID, err)
	}
	o.head = bytes.TrimSuffix(encoded, []byte(endOfRun)) // The jobs are the last member.

	// Whatever else changes in a stored job moves the cursor.
	digest := sha256.New()
	digest.Write(o.head)
	fmt.Fprintln(digest, o.cursor)
	for _, job := range o.Jobs {
		fmt.Fprintln(digest, job.Key, job.Reason)
		o.size += int64(sizeOfJob + len(job.Name))
	}
	o.Tag = fmt.Sprintf("%.12x", digest.Sum(nil))
	o.size += int64(len(o.head))
	o.made = time.Now()
	return nil
}
