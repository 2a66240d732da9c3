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
	"slices"
	"strings"
)

func (s *stage) runAction(ctx context.Context) error {
	given := expr.NewObject()
	if err := evalInto(given, s.task.With, s); err != nil {
		return err
	}
	if s.task.manifest == nil {
		if done, err := s.loadLate(ctx, given); done || err != nil {
			return err
		}
	}
	inputs, err := s.inputs(given)
	if err != nil {
		return err
	}
	if s.task.manifest.Entry[action.Post] != "" {
		s.schedulePost(s.task, s.frame)
	}
	switch s.task.manifest.Using {
	case action.Composite:
		return s.runComposite(ctx, inputs)
	case action.Docker:
		return s.runDocker(ctx, inputs)
	}
	return s.runJavaScript(ctx, inputs)
}

// loadLate loads an action from the workspace, or a checkout that the built-in one cannot do.
func (s *stage) loadLate(ctx context.Context, given *expr.Object) (done bool, err error) {
	ctx, stop := s.stoppable(ctx)
	defer stop()
	if IsCheckout(s.task.origin) {
		err := s.checkout(ctx, given)
		reason, notServed := errors.AsType[NotServed](err)
		if !notServed {
			return true, err
		}
		if token, isGiven := given.Lookup("token"); !token.Truthy() && (isGiven || !s.github.Get("token").Truthy()) {
			advice := map[bool]string{
				false: "pass -s GITHUB_TOKEN",
				true:  "give the step a token, or store a GITHUB_TOKEN with 'baton secret set'",
			}[s.spec.Exact]
			return true, s.mistake(fmt.Sprintf("This checkout needs the real actions/checkout, which needs a token: %s", reason), advice)
		}
		s.record.say("", fmt.Sprintf("Running the real actions/checkout: %s", reason))
	}
	if err := s.load(ctx, s.task); err != nil {
		return false, err
	}
	if s.task.hasPre() && s.task.origin.Place == workflow.InWorkspace {
		s.record.report(result.Warning, fmt.Sprintf("The pre stage of '%s' is skipped, as on GitHub: an action in the workspace is "+
			"read only when it is reached. Write its path with $/ to have it run.", s.task.origin))
	}
	return false, nil
}

// inputs adds the manifest's defaults to what the step gives. As on GitHub, `required` is not enforced.
func (s *stage) inputs(given *expr.Object) (*expr.Object, error) {
	manifest := s.task.manifest
	inputs := given.Clone()
	for _, input := range manifest.Inputs {
		if _, isGiven := given.Lookup(input.Name); !isGiven {
			value, err := input.Default.Eval(s)
			if err != nil {
				return nil, err
			}
			inputs.SetString(input.Name, value.Text())
		} else if input.Deprecation != "" && s.phase == action.Main {
			s.record.report(result.Warning, fmt.Sprintf("Input '%s' is deprecated: %s", input.Name, input.Deprecation))
		}
	}
	for name := range given.All() {
		if manifest.Root != nil && !manifest.Accepts(name) && s.phase == action.Main {
			hint := cmp.Or(suggest.Hint(name, manifest.InputNames()), "its inputs are: "+cmp.Or(strings.Join(manifest.InputNames(), ", "), "none"))
			s.record.report(result.Warning, fmt.Sprintf("Unexpected input '%s' for %s; %s", name, s.task.origin, hint))
		}
	}
	return inputs, nil
}

// actionEnv is how JavaScript and Docker actions receive their inputs and saved state.
func (s *stage) actionEnv(inputs *expr.Object) []string {
	var env []string
	for name, value := range inputs.All() {
		env = append(env, "INPUT_"+strings.ToUpper(strings.ReplaceAll(name, " ", "_"))+"="+value.String())
	}
	for name, value := range s.task.state.All() {
		env = append(env, "STATE_"+name+"="+value.String())
	}
	return env
}

// runComposite runs the current stage of each of the action's steps that has one.
func (s *stage) runComposite(ctx context.Context, inputs *expr.Object) error {
	t := s.task
	if t.inner == nil {
		t.inner = &frame{steps: expr.NewObject(), holder: t.origin, owner: t, enclosing: s.frame}
	}
	inner := t.inner
	inner.inputs = inputs.Value()
	inner.env = s.env
	inner.interruptible = s.interruptible
	inner.fault = nil
	tasks := slices.Clone(t.children)
	switch s.phase {
	case action.Pre:
		tasks = slices.DeleteFunc(tasks, func(child *task) bool { return !child.hasPre() })
	case action.Post:
		tasks = slices.Clone(inner.posts)
		slices.Reverse(tasks)
	case action.Main:
	}
	for _, child := range tasks {
		if ctx.Err() == nil {
			s.runStage(ctx, s.nested(child))
		}
	}
	failure := context.Cause(ctx)
	if inner.fault != nil {
		failure = inner.fault
	} else if s.interruptible {
		failure = cmp.Or(failure, context.Cause(s.cancelled))
	}
	if s.phase != action.Main {
		return failure
	}
	scope := s.nested(t)
	for name, output := range t.manifest.Outputs.Entries() {
		value, err := output.Get("value").Eval(scope)
		if err != nil {
			return cmp.Or(failure, err)
		}
		s.outputs.SetString(name.Text(), value.Text())
	}
	return failure
}

func (s *stage) nested(child *task) *stage {
	nested := s.newStage(child, s.phase, s.task.inner, s.vars)
	nested.record = s.record
	return nested
}
