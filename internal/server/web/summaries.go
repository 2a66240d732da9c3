package web

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/report"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"context"
)

// jobSummaries is what a page shows of one job's summaries.
type jobSummaries struct {
	job      *report.Job
	markdown []string
	// hasMore says that the job has summaries after those.
	hasMore bool
}

// summariesWithin returns those that a run's jobs hold themselves, as the jobs of a local run do.
func summariesWithin(jobs []report.Job) []jobSummaries {
	var all []jobSummaries
	for i, job := range jobs {
		shown := jobSummaries{job: &jobs[i]}
		for _, step := range job.Steps {
			if step.Summary != "" {
				shown.markdown = append(shown.markdown, step.Summary)
			}
		}
		if shown.markdown != nil {
			all = append(all, shown)
		}
	}
	return all
}

// summariesOfRun reads the summaries that fit on the page of a run.
func (s *Server) summariesOfRun(ctx context.Context, outline *query.Outline) ([]jobSummaries, error) {
	var all []jobSummaries
	room := int64(query.ShownSummaries)
	for i, job := range outline.Jobs {
		stored := outline.SummariesOf(job.JobID)
		if len(stored) == 0 {
			continue
		}
		if len(all) >= maxListed {
			room = 0
		}
		shown, err := s.readSummaries(ctx, &outline.Jobs[i], stored, &room)
		if err != nil {
			return nil, err
		}
		all = append(all, shown)
	}
	return all, nil
}

// readSummaries reads the first of a job's summaries, as many as there is room for.
func (s *Server) readSummaries(ctx context.Context, job *report.Job, stored []store.Summary, room *int64) (jobSummaries, error) {
	shown := jobSummaries{job: job}
	for _, summary := range stored {
		if summary.Size > *room {
			shown.hasMore = true
			break
		}
		*room -= summary.Size
		text, err := s.Runs.Markdown(ctx, summary)
		if err != nil {
			return jobSummaries{}, err
		}
		shown.markdown = append(shown.markdown, text)
	}
	return shown, nil
}

// showSummaries shows the summaries of one job. It leaves out the first "skip" of them, and shows at least one.
func (s *Server) showSummaries(p *page) error {
	job, err := s.job(p)
	if err != nil {
		return err
	}
	skip := int(min(p.number("skip"), int64(len(job.summaries))))
	stored := job.summaries[skip:]
	if len(stored) == 0 {
		return usererr.NotFound.Errorf("the job has no such summary")
	}

	if err := p.takeTurn(p.turns.runs); err != nil {
		return err
	}
	room := max(query.ShownSummaries, stored[0].Size)
	shown, err := s.readSummaries(p.ctx, &job.Job, stored, &room)
	if err != nil {
		return err
	}
	return p.show(summariesPage(p, job, shown, skip))
}
