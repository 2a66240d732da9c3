// Package store owns the tables of a server's runs, plans, jobs, leases and runners. No other package writes them,
// and all read them through the named queries here. What changes when is the scheduler's to say.
package store

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/result"
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"strings"
)

// MaxRef is the most bytes that a run's ref or branch may have. PostgreSQL cannot index much more, and GitHub allows 255.
const MaxRef = 1000

// Run is one attempt of a run. Its JSON is stable.
type Run struct {
	ID           int64      `json:"id"`
	RepositoryID int64      `json:"repository_id"`
	Repository   string     `json:"repository"`
	WorkflowID   int64      `json:"workflow_id"`
	Number       int64      `json:"number"`
	Name         string     `json:"name"`
	Path         string     `json:"path"`
	Event        string     `json:"event"`
	Ref          string     `json:"ref"`
	Head         git.Commit `json:"head"`
	Actor        string     `json:"actor"`
	// Depth counts the runs that led to it through workflow_run.
	Depth   int           `json:"depth"`
	Created database.Time `json:"created_at"`
	Pull    *Pull         `json:"pull_request,omitempty"`
	// Untrusted code gets no secrets, and a token that can only read. While it is Unapproved, nothing of it is decided.
	Untrusted  bool   `json:"untrusted,omitempty"`
	Unapproved bool   `json:"unapproved,omitempty"`
	ApprovedBy string `json:"approved_by,omitempty"`
	ForgeID    int64  `json:"-"`

	Attempt         int               `json:"attempt"`
	Title           string            `json:"title"`
	TriggeringActor string            `json:"triggering_actor"`
	Status          Status            `json:"status"`
	Conclusion      result.Conclusion `json:"conclusion"`
	CancelledBy     string            `json:"cancelled_by,omitempty"`
	// Halted lets nothing more start, not even under always(). Begun says that a runner has had one of the jobs.
	// Behind says that the run has more to decide than its last transaction had time for.
	Halted  bool          `json:"-"`
	Begun   bool          `json:"-"`
	Behind  bool          `json:"-"`
	Plan    PlanStamp     `json:"-"`
	Notices []string      `json:"notices,omitempty"`
	Started database.Time `json:"started_at"`
	Updated database.Time `json:"updated_at"`
}

// Pull is the pull request that a run is about. Its JSON is stable.
type Pull struct {
	Number  int    `json:"number"`
	Base    string `json:"base_ref"`
	BaseSHA string `json:"base_sha"`
	Branch  string `json:"head_ref"`
	HeadSHA string `json:"head_sha"`
	// HeadRepository is empty for a fork that has been deleted.
	HeadRepository   string `json:"head_repository"`
	HeadRepositoryID int64  `json:"head_repository_id"`
	Fork             bool   `json:"fork"`
}

// HeadSHA returns the commit that shows the run's checks. For a pull request that is its head, whichever commit runs.
func (r Run) HeadSHA() string {
	if r.Pull != nil {
		return r.Pull.HeadSHA
	}
	return r.Head.ID
}

// WasSetAside reports whether the server has halted the attempt of its own accord, since it could not go on with it.
func (r Run) WasSetAside() bool { return r.Halted && r.CancelledBy == "" }

// Branch is the name of the run's branch or tag, or of its pull request's head.
func (r Run) Branch() string {
	if r.Pull != nil {
		return r.Pull.Branch
	}
	return strings.TrimPrefix(strings.TrimPrefix(r.Ref, "refs/heads/"), "refs/tags/")
}

func (r *Run) fields() []any {
	return []any{
		&r.ID, &r.RepositoryID, &r.WorkflowID, &r.Number, &r.Name, &r.Path, &r.Event, &r.Ref,
		database.JSON(&r.Head), &r.Actor, &r.Depth, &r.Created,
		database.JSON(&r.Pull), &r.Untrusted, &r.Unapproved, &r.ApprovedBy,
		&r.Attempt, &r.Title, &r.TriggeringActor, &r.Status, &r.Conclusion, &r.CancelledBy,
		&r.Halted, &r.Begun, &r.Behind, &r.Plan.Revision, &r.Plan.Version, &r.Plan.Size,
		database.JSON(&r.Notices), &r.Started, &r.Updated,
		&r.Repository, &r.ForgeID,
	}
}

func selectRuns(ctx context.Context, q database.Querier, condition string, args ...any) ([]Run, error) {
	found, err := database.Rows(ctx, q, (*Run).fields, `
		SELECT id, repository_id, workflow_id, number, name, path, event, ref,
			head, actor, depth, created_at,
			pull, untrusted, unapproved, approved_by,
			attempt, title, triggering_actor, status, conclusion, cancelled_by,
			halted, begun, behind, revision, plan_version, plan_size,
			notices, started_at, updated_at,
			(SELECT p.name FROM repositories p WHERE p.id = repository_id),
			(SELECT p.forge_id FROM repositories p WHERE p.id = repository_id)
		FROM runs WHERE `+condition, args...)
	if err != nil {
		return nil, fmt.Errorf("read runs: %w", err)
	}
	return found, nil
}

// RunByID returns a run's latest attempt.
func RunByID(ctx context.Context, q database.Querier, id int64) (Run, error) {
	found, err := selectRuns(ctx, q, `id = $1`, id)
	return database.First(found, err, usererr.NotFound.Errorf("there is no run %d", id))
}

// RunsBehind returns the ids of the runs that have more to decide.
func RunsBehind(ctx context.Context, q database.Querier) ([]int64, error) {
	return database.Column[int64](ctx, q, `SELECT id FROM runs WHERE behind ORDER BY id`)
}

// IsBehind reports whether a run exists, and has more to decide.
func IsBehind(ctx context.Context, q database.Querier, id int64) (bool, error) {
	return database.Value[bool](ctx, q, `SELECT behind FROM runs WHERE id = $1`, id)
}

// At returns one of the run's attempts. With 0, it returns the latest.
func (r Run) At(ctx context.Context, q database.Querier, attempt int) (Run, error) {
	if attempt == 0 || attempt == r.Attempt {
		return r, nil
	}
	fields := func(earlier *Run) []any { return []any{database.JSON(earlier)} }
	const query = `SELECT run FROM earlier_attempts WHERE run_id = $1 AND attempt = $2`
	found, err := database.Rows(ctx, q, fields, query, r.ID, attempt)
	absent := usererr.NotFound.Errorf("run %d has no attempt %d; its latest is %d", r.ID, attempt, r.Attempt)
	return database.First(found, err, absent)
}

// KeepAttempt stores the attempt as it ended, before a re-run overwrites the run's row.
func (r Run) KeepAttempt(tx *database.Tx) {
	tx.Exec(`INSERT INTO earlier_attempts (run_id, attempt, run) VALUES ($1, $2, $3)`, r.ID, r.Attempt, database.JSON(r))
}

// Insert gives a run its id, and adds what all of its attempts have in common. Save must follow.
func (r *Run) Insert(tx *database.Tx) {
	r.ID = tx.Next("runs")
	tx.Exec(`
		INSERT INTO runs (id, repository_id, workflow_id, number, name, path, event, ref, commit_id, branch,
			head, actor, depth, pull, untrusted, created_at, started_at, updated_at,
			attempt, title, triggering_actor, status, conclusion, cancelled_by, halted, begun, revision, notices)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10,
			$11, $12, $13, $14, $15, $16, $16, $16,
			1, '', '', '', '', '', FALSE, FALSE, '', 'null')`,
		r.ID, r.RepositoryID, r.WorkflowID, r.Number, r.Name, r.Path, r.Event, r.Ref, r.HeadSHA(), r.Branch(),
		database.JSON(r.Head), r.Actor, r.Depth, database.JSON(r.Pull), r.Untrusted, r.Created)
}

// Save stores what belongs to the attempt.
func (r Run) Save(tx *database.Tx) {
	tx.Exec(`
		UPDATE runs SET attempt = $2, title = $3, triggering_actor = $4, status = $5, conclusion = $6, cancelled_by = $7,
			halted = $8, begun = $9, revision = $10, notices = $11, started_at = $12, updated_at = $13,
			unapproved = $14, approved_by = $15, behind = $16, plan_version = $17, plan_size = $18
		WHERE id = $1`,
		r.ID, r.Attempt, r.Title, r.TriggeringActor, r.Status, r.Conclusion, r.CancelledBy,
		r.Halted, r.Begun, r.Plan.Revision, database.JSON(r.Notices), r.Started, r.Updated,
		r.Unapproved, r.ApprovedBy, r.Behind, r.Plan.Version, r.Plan.Size)
}

// AddEvent leaves word of the run for the workflows that listen for workflow_run. It reports false if none does.
func (r Run) AddEvent(tx *database.Tx, action string) bool {
	return tx.Change(`
		INSERT INTO run_events (id, run_id, action, run)
		SELECT (SELECT COALESCE(MAX(id), 0) + 1 FROM run_events), $1, $2, $3
		WHERE EXISTS (SELECT 1 FROM workflows WHERE repository_id = $4 AND follows_runs)`,
		r.ID, action, database.JSON(r), r.RepositoryID)
}
