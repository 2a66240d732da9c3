package job

import (
	"baton/internal/base/suggest"
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/action"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// actionSteps does the work of `uses` steps. It evaluates their inputs, and hands each to the code for its kind of action.
type actionSteps struct {
	clock      *clock
	loader     *actionLoader
	checkouts  *checkouts
	composites *compositeActions
	docker     *dockerActions
	javaScript *javaScriptActions
}

func (a *actionSteps) run(ctx context.Context, s *stage) error {
	given := expr.NewObject()
	if err := evalInto(given, s.task.step.With, s); err != nil {
		return err
	}
	if s.task.manifest == nil && IsCheckout(s.task.origin) {
		served, err := a.tryBuiltInCheckout(ctx, s, given)
		if err != nil || served {
			return err
		}
	}
	if s.task.manifest == nil {
		if err := a.loadLate(ctx, s); err != nil {
			return err
		}
	}

	inputs, err := inputsOf(s, given)
	if err != nil {
		return err
	}
	if s.task.manifest.Entry[action.Post] != "" {
		s.frame.schedulePost(s.task)
	}
	switch s.task.manifest.Using {
	case action.Composite:
		return a.composites.run(ctx, s, inputs)
	case action.Docker:
		return a.docker.run(ctx, s, inputs)
	}
	return a.javaScript.run(ctx, s, inputs)
}

// tryBuiltInCheckout reports whether the built-in checkout has served the step. If not, the real action must run.
func (a *actionSteps) tryBuiltInCheckout(ctx context.Context, s *stage, given *expr.Object) (bool, error) {
	ctx, stop := a.clock.stoppable(ctx, s.interruptible)
	defer stop()
	err := a.checkouts.run(ctx, s, given)
	reason, notServed := errors.AsType[NotServed](err)
	if !notServed {
		return err == nil, err
	}

	hasToken := s.job.facts.hasToken()
	if token, isGiven := given.Lookup("token"); isGiven {
		hasToken = token.Truthy()
	}
	if !hasToken {
		advice := "pass -s GITHUB_TOKEN"
		if s.job.facts.spec.Exact {
			advice = "give the step a token, or store a GITHUB_TOKEN with 'baton secret set'"
		}
		message := fmt.Sprintf("This checkout needs the real actions/checkout, which needs a token: %s", reason)
		return false, s.mistake(message, advice)
	}
	s.record.say("", fmt.Sprintf("Running the real actions/checkout: %s", reason))
	return false, nil
}

// loadLate loads an action that could not be loaded before the first step: one in the workspace, or the real checkout.
func (a *actionSteps) loadLate(ctx context.Context, s *stage) error {
	ctx, stop := a.clock.stoppable(ctx, s.interruptible)
	defer stop()
	if err := a.loader.load(ctx, s.task); err != nil {
		return err
	}
	if s.task.hasPre() && s.task.origin.Place == workflow.InWorkspace {
		const warning = "The pre stage of '%s' is skipped, as on GitHub: an action in the workspace is " +
			"read only when it is reached. Write its path with $/ to have it run."
		s.record.report(result.Warning, fmt.Sprintf(warning, s.task.origin))
	}
	return nil
}

// inputsOf adds the manifest's defaults to the inputs that a step gives. As on GitHub, `required` is not enforced.
func inputsOf(s *stage, given *expr.Object) (*expr.Object, error) {
	inputs := given.Clone()
	for _, input := range s.task.manifest.Inputs {
		if _, isGiven := given.Lookup(input.Name); isGiven {
			if input.Deprecation != "" && s.phase == action.Main {
				s.record.report(result.Warning, fmt.Sprintf("Input '%s' is deprecated: %s", input.Name, input.Deprecation))
			}
			continue
		}
		value, err := input.Default.Eval(s)
		if err != nil {
			return nil, err
		}
		inputs.SetString(input.Name, value.Text())
	}
	if s.phase == action.Main {
		warnOfUnexpectedInputs(s, given)
	}
	return inputs, nil
}

func warnOfUnexpectedInputs(s *stage, given *expr.Object) {
	manifest := s.task.manifest
	if manifest.Root == nil {
		return // A bare image or Dockerfile declares no inputs, and takes any.
	}
	for name := range given.All() {
		if manifest.Accepts(name) {
			continue
		}
		declared := manifest.InputNames()
		hint := suggest.Hint(name, declared)
		if hint == "" {
			hint = "its inputs are: " + cmp.Or(strings.Join(declared, ", "), "none")
		}
		s.record.report(result.Warning, fmt.Sprintf("Unexpected input '%s' for %s; %s", name, s.task.origin, hint))
	}
}

// actionEnv returns the variables through which a JavaScript or Docker action receives its inputs and its saved state.
func actionEnv(s *stage, inputs *expr.Object) []string {
	var env []string
	for name, value := range inputs.All() {
		env = append(env, "INPUT_"+strings.ToUpper(strings.ReplaceAll(name, " ", "_"))+"="+value.String())
	}
	state := s.frame.progressOf(s.task).State
	for _, name := range slices.Sorted(maps.Keys(state)) {
		env = append(env, "STATE_"+name+"="+state[name])
	}
	return env
}
