package store

import (
	"baton/internal/engine/matching"
	"baton/internal/storage/database"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Line is the queued jobs that have one demand. They are interchangeable, so only the first of them matters.
type Line struct {
	// First is the id of the oldest job, or 0 once the line is empty. RunID is that of its run.
	First, RunID int64
	key, demand  string
}

// Demand returns what the line's jobs ask for.
func (l Line) Demand() (matching.Demand, error) {
	var demand matching.Demand
	if err := json.Unmarshal([]byte(l.demand), &demand); err != nil {
		return matching.Demand{}, fmt.Errorf("read what job %d asks for: %w", l.First, err)
	}
	return demand, nil
}

// A line's key has a tag for each label and for the group, in order, then endOfTags, and then a digest of the whole demand.
// So the lines that ask for a label which no runner has lie side by side, and can be skipped together.
const (
	tagSize = 8
	// maxTags is more than any runner has.
	maxTags = 128
	// endOfTags sorts before every tag, and afterTags after every one.
	endOfTags = "."
	afterTags = "~"
)

func tagOf(text string) string { return fmt.Sprintf("%.*x", tagSize/2, sha256.Sum256([]byte(text))) }

// tagsOf returns the tags of some labels and groups, sorted, and each once.
func tagsOf(labels, groups []string) []string {
	var tags []string
	for _, label := range labels {
		tags = append(tags, tagOf(label))
	}
	for _, group := range groups {
		if group != "" {
			tags = append(tags, tagOf("group "+strings.ToUpper(strings.ToLower(group))))
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

func lineKey(demand matching.Demand) string {
	tags := tagsOf(demand.Labels, []string{demand.Group})
	encoded, _ := json.Marshal(demand) // It holds only texts and numbers.
	return fmt.Sprintf("%s%s%.16x", strings.Join(tags[:min(len(tags), maxTags)], ""), endOfTags, sha256.Sum256(encoded))
}

// Lines returns the lines of the queue, but may leave out those that ask for a label or a group that none of the runners has.
// It skips through an index, so its cost grows neither with the number of jobs nor with that of the lines left out.
func Lines(ctx context.Context, q database.Querier, runners []matching.Candidate) ([]Line, error) {
	const fewLines = 16 // Up to here, reading every line is cheaper than collecting the tags of a large fleet.
	fields := func(l *Line) []any { return []any{&l.key, &l.First, &l.RunID, &l.demand} }
	var lines []Line
	var offered []string
	from := endOfTags
	for {
		line, err := only(database.Rows(ctx, q, fields,
			`SELECT line, id, run_id, demand FROM jobs WHERE status = 'queued' AND line >= $1 ORDER BY line, id LIMIT 1`, from))
		if err != nil {
			return nil, fmt.Errorf("read the queue: %w", err)
		}
		if line == nil {
			return lines, nil
		}

		if len(lines) >= fewLines {
			if offered == nil {
				offered = offeredTags(runners)
			}
			if next, skipped := skip(line.key, offered); skipped {
				from = next
				continue
			}
		}
		lines = append(lines, *line)
		from = line.key + endOfTags
	}
}

func offeredTags(runners []matching.Candidate) []string {
	var labels, groups []string
	for _, runner := range runners {
		labels = append(labels, runner.Labels...)
		groups = append(groups, runner.Group)
	}
	slices.Sort(labels)
	slices.Sort(groups)
	return append(tagsOf(slices.Compact(labels), slices.Compact(groups)), afterTags)
}

// skip reports whether a key has a tag that is not offered. If so, it returns the next key that may have none.
// The offered tags end with afterTags.
func skip(key string, offered []string) (next string, skipped bool) {
	tags, _, _ := strings.Cut(key, endOfTags)
	for at := 0; at+tagSize <= len(tags); at += tagSize {
		if i, found := slices.BinarySearch(offered, tags[at:at+tagSize]); !found {
			return tags[:at] + offered[i], true
		}
	}
	return "", false
}

// Refresh finds the line's first job again.
func (l *Line) Refresh(ctx context.Context, q database.Querier) error {
	fields := func(first *Line) []any { return []any{&first.First, &first.RunID} }
	found, err := database.Rows(ctx, q, fields,
		`SELECT id, run_id FROM jobs WHERE status = 'queued' AND line = $1 ORDER BY id LIMIT 1`, l.key)
	first, err := database.First(found, err, nil)
	if err != nil {
		return fmt.Errorf("find the next job in a line: %w", err)
	}
	l.First = first.First
	l.RunID = first.RunID
	return nil
}

// LineUpOldJobs gives their lines to some of the jobs that an earlier release has queued. It reports whether there were any.
func LineUpOldJobs(ctx context.Context, tx *database.Tx) (bool, error) {
	fields := func(l *Line) []any { return []any{&l.First, &l.demand} }
	jobs, err := database.Rows(ctx, tx, fields, `SELECT id, demand FROM jobs WHERE status = 'queued' AND line = '' LIMIT 1000`)
	if err != nil {
		return false, fmt.Errorf("find the queued jobs that have no line: %w", err)
	}
	for _, job := range jobs {
		demand, _ := job.Demand() // The dispatcher fails the run of a job whose demand it cannot read.
		tx.Exec(`UPDATE jobs SET line = $2 WHERE id = $1`, job.First, lineKey(demand))
	}
	return len(jobs) > 0, nil
}

// Claim is what decides a repository's turn for the next runner.
type Claim struct {
	Priority int
	// Running counts its live leases, and LastLease is the id of the newest lease that it has had.
	Running   int
	LastLease int64
}

// ClaimOf returns a repository's claim.
func ClaimOf(ctx context.Context, q database.Querier, repositoryID int64) (Claim, error) {
	fields := func(c *Claim) []any { return []any{&c.Priority, &c.LastLease, &c.Running} }
	found, err := database.Rows(ctx, q, fields, `
		SELECT priority, last_lease_id, (SELECT COUNT(*) FROM leases WHERE repository_id = $1 AND ended_at IS NULL)
		FROM repositories WHERE id = $1`, repositoryID)
	return database.First(found, err, fmt.Errorf("a job is queued for repository %d, which does not exist", repositoryID))
}
