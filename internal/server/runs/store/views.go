package store

import (
	"baton/internal/engine/result"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// This file has the queries with which viewers read many jobs. One job's fault and results can be large,
// so each is trimmed as soon as it has been decoded.

// Trim says what a viewer keeps of jobs.
type Trim struct {
	// Fault is given a job's fault with its size as stored, and returns what is to be kept. If it is nil, all is.
	Fault func(jobID int64, fault *result.Fault, size int) *result.Fault
	// Result does the same for the result of a try, of the job with that OriginID. If it is nil, no result is read.
	Result func(originID int64, outcome result.Job, size int) result.Job
}

// trimming is a sql.Scanner that decodes JSON, and then calls a function with the JSON's size.
type trimming struct {
	into any
	then func(size int)
}

func (t trimming) Scan(value any) error {
	if err := database.JSON(t.into).Scan(value); err != nil {
		return err
	}
	text, _ := value.(string)
	t.then(len(text))
	return nil
}

// listOf returns the SQL for a list of ids, of which there must be some.
func listOf(ids []int64) string {
	numbers := make([]string, len(ids))
	for i, id := range ids {
		numbers[i] = strconv.FormatInt(id, 10)
	}
	return "(" + strings.Join(numbers, ", ") + ")"
}

// JobsByIDs returns those of some jobs that exist, by attempt and then in the order of the files.
func JobsByIDs(ctx context.Context, q database.Querier, ids []int64, trim Trim) ([]Job, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	fields := func(j *Job) []any {
		fault := trimming{into: &j.Fault, then: func(size int) {
			if j.Fault != nil && trim.Fault != nil {
				j.Fault = trim.Fault(j.ID, j.Fault, size)
			}
		}}
		return j.fieldsWith(fault)
	}
	found, err := database.Rows(ctx, q, fields, `SELECT `+jobColumns+` FROM jobs WHERE id IN `+listOf(ids)+` ORDER BY id`)
	if err != nil {
		return nil, fmt.Errorf("read jobs: %w", err)
	}
	slices.SortFunc(found, func(a, b Job) int {
		return cmp.Or(a.RunAttempt-b.RunAttempt, strings.Compare(a.Position, b.Position))
	})
	return found, nil
}

// TriesOf returns the leases of each of some jobs, oldest first, by the job's OriginID.
func TriesOf(ctx context.Context, q database.Querier, jobs []Job, trim Trim) (map[int64][]Lease, error) {
	byJob := map[int64][]Lease{}
	if len(jobs) == 0 {
		return byJob, nil
	}
	ids := make([]int64, len(jobs))
	for i, job := range jobs {
		ids[i] = job.OriginID
	}

	columns := leaseColumns
	fields := (*Lease).fields
	if trim.Result != nil {
		columns += ", result"
		fields = func(l *Lease) []any {
			keep := func(size int) { l.Result = trim.Result(l.JobID, l.Result, size) }
			return append(l.fields(), trimming{into: &l.Result, then: keep})
		}
	}
	all, err := database.Rows(ctx, q, fields, `SELECT `+columns+` FROM leases WHERE job_id IN `+listOf(ids))
	if err != nil {
		return nil, fmt.Errorf("read the tries of jobs: %w", err)
	}
	slices.SortFunc(all, func(a, b Lease) int { return cmp.Compare(a.ID, b.ID) }) // The database would hold all results for it.
	for _, l := range all {
		byJob[l.JobID] = append(byJob[l.JobID], l)
	}
	return byJob, nil
}
