package query

import (
	"baton/internal/engine/report"
	"baton/internal/server/runs/store"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"slices"
)

// This file writes the JSON of runs and jobs piece by piece, since no memory could hold all that a run's jobs may report.

const (
	// endOfRun closes the list of a run's jobs, and the run.
	endOfRun = "]}"
	// bytesAtOnce bounds the results that are read again in one go, unless they are those of one job.
	bytesAtOnce = 256 << 10
)

// Followed is the JSON of an outline. It is stable.
type Followed struct {
	// Cursor is set only for a large run. It is where to begin asking for the run's changes.
	Cursor *int64 `json:"cursor,omitempty"`
	Run
}

// Encode writes the outline as a Followed.
func (o *Outline) Encode(w io.Writer) error {
	head := o.head
	if o.IsLarge() {
		if _, err := fmt.Fprintf(w, `{"cursor":%d,`, o.cursor); err != nil {
			return err
		}
		head = head[len("{"):]
	}
	return o.encodeAround(w, head, func(i int) error { return encode(w, o.Jobs[i]) })
}

// encodeAround writes a head, and then has a function write each job.
func (o *Outline) encodeAround(w io.Writer, head []byte, encodeJob func(i int) error) error {
	if _, err := w.Write(head); err != nil {
		return err
	}
	for i := range o.Jobs {
		if i > 0 {
			if _, err := io.WriteString(w, ","); err != nil {
				return err
			}
		}
		if err := encodeJob(i); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, endOfRun+"\n")
	return err
}

// EncodeWhole writes an outline as a Run, with all that its jobs have reported.
// The jobs that the outline has trimmed are read again, and so can be newer than it.
func (r *Reader) EncodeWhole(ctx context.Context, w io.Writer, o *Outline) error {
	reasons := newReasons(r.db)
	var batch map[int64]Job
	return o.encodeAround(w, o.head, func(i int) error {
		job := o.Jobs[i]
		if o.extras[job.JobID].storedSize == 0 {
			return r.encodeWithSummaries(ctx, w, job, o.SummariesOf(job.JobID))
		}

		var err error
		if _, isRead := batch[job.JobID]; !isRead {
			batch, err = r.readTrimmed(ctx, o, o.Jobs[i:])
			if err != nil {
				return err
			}
		}
		stored, exists := batch[job.JobID]
		if !exists {
			return fmt.Errorf("run %d was deleted while it was being read", o.ID)
		}
		job, err = describeJob(ctx, stored, reasons)
		if err != nil {
			return err
		}
		return r.encodeWithSummaries(ctx, w, job, stored.summaries)
	})
}

// readTrimmed returns the first few of some jobs that an outline has trimmed, whole, by their ids.
func (r *Reader) readTrimmed(ctx context.Context, o *Outline, jobs []report.Job) (map[int64]Job, error) {
	var ids []int64
	total := 0
	for _, job := range jobs[:min(len(jobs), jobsAtOnce)] {
		size := o.extras[job.JobID].storedSize
		total += size
		if len(ids) > 0 && total > bytesAtOnce {
			break
		}
		if size > 0 {
			ids = append(ids, job.JobID)
		}
	}

	stored, err := r.jobsByIDs(ctx, o.Run.Run, ids, everything())
	if err != nil {
		return nil, err
	}
	summaries, err := r.summariesOf(ctx, stored)
	if err != nil {
		return nil, err
	}
	byID := map[int64]Job{}
	for _, job := range stored {
		job.summaries = summaries[job.Row.ID]
		byID[job.Row.ID] = job
	}
	return byID, nil
}

// EncodeJob writes a job as users see it, with its summaries.
func (r *Reader) EncodeJob(ctx context.Context, w io.Writer, stored Job) error {
	job, err := r.DescribeJob(ctx, stored)
	if err != nil {
		return err
	}
	summaries, err := r.Summaries(ctx, stored)
	if err != nil {
		return err
	}
	if err := r.encodeWithSummaries(ctx, w, job, summaries); err != nil {
		return err
	}
	_, err = io.WriteString(w, "\n")
	return err
}

// encodeWithSummaries encodes a job with a mark for each summary, and then writes one summary at a time in their places.
func (r *Reader) encodeWithSummaries(ctx context.Context, w io.Writer, job report.Job, summaries []store.Summary) error {
	if len(summaries) == 0 {
		return encode(w, job)
	}
	mark := rand.Text()
	job.Steps = slices.Clone(job.Steps)
	for _, summary := range summaries {
		if summary.Step < len(job.Steps) { // The step may have ended since the job was read.
			job.Steps[summary.Step].Summary = mark
		}
	}
	encoded, err := json.Marshal(job)
	if err != nil {
		return err
	}

	for i, between := range bytes.Split(encoded, []byte(`"`+mark+`"`)) {
		if i > 0 {
			markdown, err := r.Markdown(ctx, summaries[i-1])
			if err != nil {
				return err
			}
			if err := encode(w, markdown); err != nil {
				return err
			}
		}
		if _, err := w.Write(between); err != nil {
			return err
		}
	}
	return nil
}

func encode(w io.Writer, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = w.Write(encoded)
	return err
}
