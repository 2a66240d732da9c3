package trigger

import (
	"baton/internal/base/suggest"
	"baton/internal/workflow"
	"baton/internal/workflow/schema"
	"fmt"
	"slices"
	"time"
)

// minInterval is the least time that GitHub allows between the ticks of a schedule.
const minInterval = 5 * time.Minute

// maxSchedules is how many entries a workflow may have under `on.schedule`.
const maxSchedules = 100

// Validate returns what GitHub would refuse under a workflow's `on`, and what it would ignore.
func Validate(w *workflow.Workflow) (errs, warnings schema.Problems) {
	if len(w.Events) == 0 {
		errs.Add(schema.Problem{
			Pos:     w.Root.Pos,
			Message: "No event triggers defined in 'on'",
			Hint:    "add 'on: push', for example",
		})
	}
	for _, on := range w.Events {
		if !slices.Contains(workflow.EventNames(), on.Name) {
			errs.Add(schema.Problem{
				Pos:     on.Pos,
				Message: fmt.Sprintf("'%s' is not a valid event name", on.Name),
				Hint:    suggest.Hint(on.Name, workflow.EventNames()),
			})
		}
		if on.Name == "workflow_dispatch" && len(on.Inputs) > maxInputs {
			errs.Addf(on.Inputs[maxInputs].Pos, "workflow_dispatch may have at most %d inputs", maxInputs)
		}
		if on.Name == "schedule" {
			validateSchedules(on, &errs, &warnings)
		}
		for _, key := range []string{"branches", "tags", "paths"} {
			validateFilter(on, key, &errs)
		}
	}

	for _, warning := range w.Warnings.Causes() {
		if !slices.ContainsFunc(errs, func(p schema.Problem) bool { return p.Pos == warning.Pos }) {
			warnings.Add(warning)
		}
	}
	return errs, warnings
}

func validateFilter(on *workflow.Event, key string, errs *schema.Problems) {
	wanted := on.Config.Get(key)
	ignored := on.Config.Get(key + "-ignore")
	if wanted != nil && ignored != nil {
		errs.Add(schema.Problem{
			Pos:     ignored.Pos,
			Message: fmt.Sprintf("An event may have only one of '%s' and '%s-ignore'", key, key),
			Hint:    fmt.Sprintf("exclude with a leading '!' under '%s'", key),
		})
	}
	for _, item := range slices.Concat(wanted.List(), ignored.List()) {
		if _, err := translatePattern(item.Text()); err != nil {
			errs.Addf(item.Pos, "Invalid pattern '%s': %v", item.Text(), err)
		}
	}
}

func validateSchedules(on *workflow.Event, errs, warnings *schema.Problems) {
	if !on.Config.Is(schema.Sequence) {
		errs.Addf(on.Pos, "'schedule' takes a list of entries such as - cron: '0 3 * * *'")
		return
	}
	if len(on.Config.Items) > maxSchedules {
		errs.Addf(on.Pos, "'schedule' may have at most %d entries; join some with lists, ranges or steps", maxSchedules)
		return
	}
	for _, entry := range on.Config.Items {
		spec := entry.Get("cron").Text()
		schedule, err := ParseSchedule(spec, entry.Get("timezone").Text())
		if err != nil {
			errs.Addf(entry.Pos, "Invalid schedule '%.100s': %v", spec, err)
			continue
		}
		// The search starts at a fixed date, so that the verdict does not depend on the clock.
		first := schedule.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC).Add(-time.Second))
		if first.IsZero() {
			warnings.Addf(entry.Pos, "The schedule '%s' never fires", spec)
		} else if schedule.Next(first).Sub(first) < minInterval {
			warnings.Addf(entry.Pos, "The schedule '%s' fires more often than GitHub's limit of once in 5 minutes", spec)
		}
	}
}
