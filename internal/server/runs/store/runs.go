// Package store reads and writes the rows of a server's runs, jobs, leases and runners. What may change when is the scheduler's to say.
package store

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/result"
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Status is where a run or a job stands, in GitHub's words.
type Status string

// The statuses.
const (
	// Pending waits for a concurrency group, and Waiting for an approval.
	Pending Status = "pending"
	Waiting Status = "waiting"
	// Delayed, which is Baton's own and shows as Queued, is a job's pause before a retry.
	Delayed    Status = "delayed"
	Queued     Status = "queued"
	InProgress Status = "in_progress"
	Completed  Status = "completed"
)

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
	// Halted lets nothing more start, not even under always().
	Halted   bool          `json:"-"`
	Begun    bool          `json:"-"`
	Revision string        `json:"-"`
	Notices  []string      `json:"notices,omitempty"`
	Started  database.Time `json:"started_at"`
	Updated  database.Time `json:"updated_at"`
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

// AwaitsApproval reports whether someone should look at a fork's code.
func (r Run) AwaitsApproval() bool { return r.Unapproved && r.Status != Completed }

// HeadSHA is the commit that shows the run's checks: of a pull request the head, whichever commit runs.
func (r Run) HeadSHA() string {
	if r.Pull != nil {
		return r.Pull.HeadSHA
	}
	return r.Head.ID
}

// Branch is the name of the run's branch or tag, or of its pull request's head.
func (r Run) Branch() string {
	if r.Pull != nil {
		return r.Pull.Branch
	}
	return strings.TrimPrefix(strings.TrimPrefix(r.Ref, "refs/heads/"), "refs/tags/")
}

// RunKey is the id of a run in the artifact service.
func RunKey(id int64) string { return fmt.Sprint("run-", id) }

// RunOfKey is the inverse of RunKey.
func RunOfKey(key string) int64 { return lastNumber(key) }

func lastNumber(key string) int64 {
	n, _ := strconv.ParseInt(key[strings.LastIndex(key, "-")+1:], 10, 64)
	return n
}

func runs(ctx context.Context, q database.Querier, condition string, args ...any) ([]Run, error) {
	return database.Rows(ctx, q, func(r *Run) []any {
		return []any{
			&r.ID, &r.RepositoryID, &r.Repository, &r.WorkflowID, &r.Number, &r.Name, &r.Path, &r.Event, &r.Ref, database.JSON(&r.Head), &r.Actor, &r.Depth, &r.Created,
			&r.Attempt, &r.Title, &r.TriggeringActor, &r.Status, &r.Conclusion, &r.CancelledBy, &r.Halted, &r.Begun, &r.Revision, database.JSON(&r.Notices), &r.Started, &r.Updated,
			database.JSON(&r.Pull), &r.Untrusted, &r.Unapproved, &r.ApprovedBy, &r.ForgeID,
		}
	}, `SELECT id, repository_id, (SELECT p.name FROM repositories p WHERE p.id = repository_id), workflow_id, number, name, path, event, ref, head, actor, depth, created_at,
			attempt, title, triggering_actor, status, conclusion, cancelled_by, halted, begun, revision, notices, started_at, updated_at,
			pull, untrusted, unapproved, approved_by, (SELECT p.forge_id FROM repositories p WHERE p.id = repository_id) FROM runs WHERE `+condition, args...)
}

// RunByID returns a run's latest attempt.
func RunByID(ctx context.Context, q database.Querier, id int64) (Run, error) {
	found, err := runs(ctx, q, `id = $1`, id)
	return database.First(found, err, usererr.NotFound.Errorf("there is no run %d", id))
}

// Runs returns a page of those that a filter lets through, the newest first.
func Runs(ctx context.Context, q database.Querier, filter database.Filter, page database.Page) ([]Run, error) {
	return runs(ctx, q, filter.Where()+` ORDER BY id DESC`+page.Clause(), filter.Args...)
}

// FilterRuns adds the conditions of those of GitHub's parameters that have a value.
func FilterRuns(filter *database.Filter, parameter func(name string) string) {
	for _, pair := range [][2]string{
		{"actor", "lower(actor) = lower(?)"},
		{"branch", "branch = ?"},
		{"event", "event = ?"},
		{"head_sha", "commit_id = ?"},
		{"status", "(? IN (status, conclusion) OR ? = 'action_required' AND unapproved AND status = 'waiting')"},
	} {
		if value := strings.TrimSpace(parameter(pair[0])); value != "" {
			filter.Add(pair[1], value)
		}
	}
}

// CountRuns counts those that a filter lets through.
func CountRuns(ctx context.Context, q database.Querier, filter database.Filter) (int, error) {
	return database.Value[int](ctx, q, `SELECT COUNT(*) FROM runs WHERE `+filter.Where(), filter.Args...)
}

// At returns one of the run's attempts; with 0, the latest.
func (r Run) At(ctx context.Context, q database.Querier, attempt int) (Run, error) {
	if attempt == 0 || attempt == r.Attempt {
		return r, nil
	}
	found, err := database.Rows(ctx, q, func(r *Run) []any {
		return []any{database.JSON(r)}
	}, `SELECT run FROM earlier_attempts WHERE run_id = $1 AND attempt = $2`, r.ID, attempt)
	return database.First(found, err, usererr.NotFound.Errorf("run %d has no attempt %d; its latest is %d", r.ID, attempt, r.Attempt))
}

// Insert gives a run its id and its number, and adds it.
func (r *Run) Insert(ctx context.Context, tx *database.Tx) (err error) {
	r.ID = tx.Next("runs")
	r.Number, err = database.Value[int64](ctx, tx, `UPDATE workflows SET last_number = last_number + 1 WHERE id = $1 RETURNING last_number`, r.WorkflowID)
	if err == nil && r.Number == 0 {
		return errors.New("a run needs a workflow")
	}
	tx.Exec(`
		INSERT INTO runs (id, repository_id, workflow_id, number, name, path, event, ref, commit_id, head, actor, depth, created_at,
			attempt, title, triggering_actor, status, conclusion, cancelled_by, halted, begun, revision, notices, started_at, updated_at, pull, untrusted, branch)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, 1, '', '', '', '', '', FALSE, FALSE, '', 'null', $13, $13, $14, $15, $16)`,
		r.ID, r.RepositoryID, r.WorkflowID, r.Number, r.Name, r.Path, r.Event, r.Ref, r.HeadSHA(), database.JSON(r.Head), r.Actor, r.Depth, r.Created, database.JSON(r.Pull), r.Untrusted, r.Branch())
	return err
}

// Save stores what belongs to the attempt.
func (r Run) Save(tx *database.Tx) {
	tx.Exec(`
		UPDATE runs SET attempt = $2, title = $3, triggering_actor = $4, status = $5, conclusion = $6, cancelled_by = $7, halted = $8, begun = $9,
			revision = $10, notices = $11, started_at = $12, updated_at = $13, unapproved = $14, approved_by = $15 WHERE id = $1`,
		r.ID, r.Attempt, r.Title, r.TriggeringActor, r.Status, r.Conclusion, r.CancelledBy, r.Halted, r.Begun, r.Revision, database.JSON(r.Notices), r.Started, r.Updated, r.Unapproved, r.ApprovedBy)
}

// Review is an answer to the jobs of a run that wait to deploy to one environment. Its JSON is stable.
type Review struct {
	Environment string `json:"environment"`
	Approved    bool   `json:"approved"`
	Actor       string `json:"actor"`
	Comment     string `json:"comment"`
}

// Reviews returns those of the attempt.
func (r Run) Reviews(ctx context.Context, q database.Querier) ([]Review, error) {
	return database.Rows(ctx, q, func(v *Review) []any { return []any{&v.Environment, &v.Approved, &v.Actor, &v.Comment} },
		`SELECT environment_key, approved, actor, comment FROM reviews WHERE run_id = $1 AND run_attempt = $2 ORDER BY environment_key`, r.ID, r.Attempt)
}
