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
	planners, err := s.preview(outputs)
	if err != nil {
		return nil, err
	}

	planned := &report.Plan{Event: s.request.Event.Name, Jobs: []report.PlannedJob{}}
	var mistakes []error
	for _, candidate := range s.Workflows {
		w := report.PlannedWorkflow{
			Path:   candidate.Workflow.Location.Path,
			Title:  candidate.Workflow.Name,
			Reason: candidate.Refusal,
		}
		if s.request.Event.Name == "schedule" {
			w.Schedule = nextTicks(candidate, now)
		}
		i := slices.IndexFunc(planners, func(p *plan.Planner) bool { return p.Workflow() == candidate.Workflow })
		if i >= 0 {
			w.Title = planners[i].State().Title
			for place := range planners[i].Legs() {
				planned.Jobs = append(planned.Jobs, plannedJob(w.Path, place))
			}
			mistakes = append(mistakes, mistakesIn(planners[i])...)
		}
		planned.Workflows = append(planned.Workflows, w)
	}

	// The legs of one matrix tend to share a mistake.
	mistakes = slices.CompactFunc(mistakes, func(a, b error) bool { return a.Error() == b.Error() })
	return planned, errors.Join(mistakes...)
}

// mistakesIn returns an error for each leg that cannot be planned as it is written.
func mistakesIn(planner *plan.Planner) []error {
	var mistakes []error
	for place := range planner.Legs() {
		if fault := place.Leg.Fault; fault != nil && fault.Cause == result.CauseConfig {
			problem := schema.Problem{Message: fault.Message, Hint: fault.Advice}
			mistakes = append(mistakes, fmt.Errorf("%s: %s", fault.Location, problem.Text()))
		}
	}
	return mistakes
}

// nextTicks returns when each of a workflow's schedules is next due.
func nextTicks(candidate Candidate, now time.Time) []string {
	var ticks []string
	for _, entry := range candidate.Workflow.Event("schedule").Config.List() {
		schedule, err := trigger.ParseSchedule(entry.Get("cron").Text(), entry.Get("timezone").Text())
		if err != nil {
			continue
		}
		if next := schedule.Next(now); !next.IsZero() {
			ticks = append(ticks, next.Format(time.RFC3339))
		}
	}
	return ticks
}

// preview returns a planner for each triggered workflow, with every job taken to have succeeded.
func (s *Selection) preview(outputs Outputs) ([]*plan.Planner, error) {
	planners, err := s.start(1)
	if err != nil {
		return nil, err
	}

	var jobs []string
	for _, candidate := range s.Workflows {
		for _, w := range candidate.Workflow.WithCalled() {
			for _, job := range w.Jobs {
				jobs = append(jobs, job.ID)
			}
		}
	}
	for _, planner := range planners {
		planner.Preview(func(place *plan.Place) map[string]string {
			jobs = append(jobs, place.Leg.Name)
			supplied := map[string]string{}
			maps.Copy(supplied, outputs[place.Job.ID])
			maps.Copy(supplied, outputs[place.Leg.Name])
			return supplied
		})
	}

	for job := range outputs {
		if !slices.Contains(jobs, job) {
			hint := cmp.Or(suggest.Hint(job, jobs), "name a job's id")
			return nil, fmt.Errorf("an output is given for '%s', which is no job here; %s", job, hint)
		}
	}
	return planners, s.checkMatrixSelection(planners)
}

// checkMatrixSelection refuses a selection that would leave out every leg, and so pass without running one.
func (s *Selection) checkMatrixSelection(planners []*plan.Planner) error {
	if len(planners) == 0 {
		return nil
	}
	for key, wanted := range s.request.Selection.Matrix {
		if err := checkMatrixKey(planners, key, wanted); err != nil {
			return err
		}
	}
	return nil
}

// checkMatrixKey returns an error unless some leg has one of the wanted values, or may still get one.
func checkMatrixKey(planners []*plan.Planner, key string, wanted []string) error {
	seen := map[string]bool{}
	var keys []string
	for _, planner := range planners {
		for place := range planner.Legs() {
			value, has := place.Matrices().Lookup(key)
			if place.Leg.Deferred || has && plan.MatchesAny(value, wanted) {
				return nil
			}
			keys = append(keys, place.Matrices().Keys()...)
			if has {
				seen[value.String()] = true
			}
		}
	}

	if len(seen) == 0 {
		hint := cmp.Or(suggest.Hint(key, keys), "'baton plan' shows the legs")
		return fmt.Errorf("no matrix has the key '%s'; %s", key, hint)
	}
	values := strings.Join(slices.Sorted(maps.Keys(seen)), ", ")
	return fmt.Errorf("no matrix has %s:%s; the values of '%s' are: %s", key, wanted[0], key, values)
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
