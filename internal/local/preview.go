package local

import (
	"baton/internal/base/suggest"
	"baton/internal/engine/plan"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/workflow/schema"
	"baton/internal/workflow/trigger"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Outputs holds assumed outputs by job, which is named by its id or its display name.
type Outputs map[string]map[string]string

// Preview plans the selection as if every job succeeded.
func (s *Selection) Preview(outputs Outputs, now time.Time) (*report.Plan, error) {
	runs, err := s.preview(outputs)
	if err != nil {
		return nil, err
	}
	p := &report.Plan{Event: s.Event.Name, Jobs: []report.PlannedJob{}}
	var mistakes []error
	for _, candidate := range s.Workflows {
		w := report.PlannedWorkflow{Path: candidate.Location.Path, Title: candidate.Name, Reason: candidate.Refusal}
		if i := slices.IndexFunc(runs, func(run *plan.Planner) bool {
			return run.Workflow() == candidate.Workflow
		}); i >= 0 {
			w.Title = runs[i].State().Title
			for place := range runs[i].Legs() {
				if fault := place.Leg.Fault; fault != nil && fault.Cause == result.CauseConfig {
					mistakes = append(mistakes, fmt.Errorf("%s: %s", fault.Location, schema.Problem{Message: fault.Message, Hint: fault.Advice}.Text()))
				}
				p.Jobs = append(p.Jobs, plannedJob(w.Path, place))
			}
		}
		if s.Event.Name == "schedule" {
			for _, entry := range candidate.Event("schedule").Config.List() {
				if schedule, err := trigger.ParseSchedule(entry.Get("cron").Text(), entry.Get("timezone").Text()); err == nil && !schedule.Next(now).IsZero() {
					w.Schedule = append(w.Schedule, schedule.Next(now).Format(time.RFC3339))
				}
			}
		}
		p.Workflows = append(p.Workflows, w)
	}
	return p, errors.Join(slices.CompactFunc(mistakes, func(a, b error) bool { return a.Error() == b.Error() })...)
}

func (s *Selection) preview(outputs Outputs) ([]*plan.Planner, error) {
	runs, err := s.start(1)
	if err != nil {
		return nil, err
	}
	var jobs []string
	for _, candidate := range s.Workflows {
		for _, w := range candidate.WithCalled() {
			for _, job := range w.Jobs {
				jobs = append(jobs, job.ID)
			}
		}
	}
	for _, run := range runs {
		run.Preview(func(place *plan.Place) map[string]string {
			jobs = append(jobs, place.Leg.Name)
			supplied := map[string]string{}
			maps.Copy(supplied, outputs[place.Job.ID])
			maps.Copy(supplied, outputs[place.Leg.Name])
			return supplied
		})
	}
	for job := range outputs {
		if !slices.Contains(jobs, job) {
			return nil, fmt.Errorf("an output is given for '%s', which is no job here; %s", job, cmp.Or(suggest.Hint(job, jobs), "name a job's id"))
		}
	}
	return runs, s.checkMatrixSelection(runs)
}

// checkMatrixSelection refuses a selection that would leave out every leg, and so pass without running one.
func (s *Selection) checkMatrixSelection(runs []*plan.Planner) error {
	for key, wanted := range s.Selection.Matrix {
		seen := map[string]bool{}
		possible := len(runs) == 0
		var keys []string
		for _, run := range runs {
			for place := range run.Legs() {
				value, has := place.Matrices().Lookup(key)
				possible = possible || place.Leg.Deferred || has && plan.MatchesAny(value, wanted)
				keys = append(keys, place.Matrices().Keys()...)
				if has {
					seen[value.String()] = true
				}
			}
		}
		if !possible && len(seen) == 0 {
			return fmt.Errorf("no matrix has the key '%s'; %s", key, cmp.Or(suggest.Hint(key, keys), "'baton plan' shows the legs"))
		} else if !possible {
			return fmt.Errorf("no matrix has %s:%s; the values of '%s' are: %s", key, wanted[0], key, strings.Join(slices.Sorted(maps.Keys(seen)), ", "))
		}
	}
	return nil
}

func plannedJob(path string, place *plan.Place) report.PlannedJob {
	leg := place.Leg
	needs := func(place *plan.Place) []string {
		return append([]string{}, place.Definition.Root.Get("needs").Texts()...)
	}
	job := report.PlannedJob{
		ID:          place.Job.ID,
		Key:         leg.Key,
		Name:        leg.Name,
		Workflow:    path,
		RunsOn:      append([]string{}, leg.Labels...),
		Group:       leg.RunnerGroup,
		Environment: leg.Environment,
		Matrix:      place.Matrices(),
		Needs:       needs(place),
		State:       report.Planned,
		Reason:      leg.Reason,
	}
	if leg.Container != "" {
		job.Container = &leg.Container
	}
	if leg.Deferred {
		job.State = report.Deferred
	} else if leg.Conclusion == result.Skipped {
		job.State = report.Skipped
	}
	for caller := place.Caller; caller.Job != nil; caller = caller.Caller {
		job.Callers = slices.Insert(job.Callers, 0, report.Caller{
			ID:    caller.Job.ID,
			Key:   caller.Leg.Key,
			Name:  caller.Leg.Name,
			Needs: needs(caller),
		})
	}
	return job
}
