package workflow

import (
	"baton/internal/base/suggest"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// StepKind is the key that makes a step what it is.
type StepKind string

// The kinds of step.
const (
	RunStep      StepKind = "run"
	UsesStep     StepKind = "uses"
	WaitStep     StepKind = "wait"
	WaitAllStep  StepKind = "wait-all"
	CancelStep   StepKind = "cancel"
	ParallelStep StepKind = "parallel"
)

// Step is a step of a job or of a composite action.
type Step struct {
	Kind StepKind
	Pos  schema.Pos
	Root *schema.Node
	// ID is generated, starting with "__", when the file gives none.
	ID              string
	Name            *schema.Node
	ContinueOnError *schema.Node

	If         *schema.Node
	Env        *schema.Node
	Timeout    *schema.Node
	Background bool

	Run              *schema.Node
	Shell            *schema.Node
	WorkingDirectory *schema.Node

	Uses Reference
	With *schema.Node

	// Targets are the ids that a wait or a cancel names.
	Targets []string
	// Members are the steps of a parallel group.
	Members []*Step
}

// HasOwnID reports whether the file gives the step an id, which puts it in the steps context.
func (s *Step) HasOwnID() bool { return !strings.HasPrefix(s.ID, "__") }

// Flatten yields the steps, with a parallel group's members before the group.
func Flatten(steps []*Step) iter.Seq[*Step] {
	return func(yield func(*Step) bool) {
		for _, step := range steps {
			for _, s := range append(slices.Clip(step.Members), step) {
				if !yield(s) {
					return
				}
			}
		}
	}
}

const maxIDLength = 100

// identifiers holds the ids of one scope, in lower case. With each id is the last suffix that generate has added to it.
type identifiers map[string]int

// claim records an id that the file gives, or reports why it cannot be used.
func (ids identifiers) claim(id *schema.Node, problems *schema.Problems) {
	switch text := id.Text(); {
	case !expr.IsName(text) || len(text) >= maxIDLength:
		problems.Addf(id.Pos, "The identifier '%s' is invalid. IDs may only contain alphanumeric characters, '_', and '-'. "+
			"IDs must start with a letter or '_' and must be less than %d characters.", text, maxIDLength)
	case strings.HasPrefix(text, "__"):
		problems.Addf(id.Pos, "The identifier '%s' is invalid. IDs starting with '__' are reserved.", text)
	case ids[strings.ToLower(text)] > 0:
		problems.Addf(id.Pos, "The identifier '%s' may not be used more than once within the same scope.", text)
	default:
		ids[strings.ToLower(text)] = 1
	}
}

// generate returns an unused id for a step that has none, such as "__run" and then "__run_2".
func (ids identifiers) generate(from string) string {
	base := "__" + strings.Map(func(r rune) rune {
		if expr.IsName("_" + string(r)) {
			return r
		}
		return '_'
	}, from)

	id := base[:min(len(base), maxIDLength)]
	for counter := strings.ToLower(id); ids[strings.ToLower(id)] > 0; {
		ids[counter]++
		suffix := fmt.Sprintf("_%d", ids[counter])
		id = base[:min(len(base), maxIDLength-len(suffix))] + suffix
	}
	ids[strings.ToLower(id)] = 1
	return id
}

// ConvertSteps builds the steps of a sequence that has passed its schema.
func ConvertSteps(list *schema.Node, problems *schema.Problems) []*Step {
	c := stepConverter{ids: identifiers{}, problems: problems}
	var steps []*Step
	for _, item := range list.List() {
		steps = append(steps, c.step(item))
	}
	for step := range Flatten(steps) {
		if step.ID == "" {
			step.ID = c.ids.generate(step.idSource())
		}
	}
	return steps
}

// idSource returns the text from which the step's id is generated.
func (s *Step) idSource() string {
	switch {
	case s.Kind != UsesStep:
		return string(s.Kind)
	case s.Uses.Place == InRepository:
		return s.Uses.Repository
	case s.Uses.Place == InImage:
		return s.Uses.Path
	}
	return "self"
}

type stepConverter struct {
	ids      identifiers
	problems *schema.Problems
}

func (c *stepConverter) step(n *schema.Node) *Step {
	s := &Step{
		Pos:              n.Pos,
		Root:             n,
		ID:               n.Get("id").Text(),
		Name:             n.Get("name"),
		ContinueOnError:  n.Get("continue-on-error"),
		If:               conditionOf(n),
		Env:              n.Get("env"),
		Timeout:          n.Get("timeout-minutes"),
		Background:       n.Get("background").True(),
		Run:              n.Get("run"),
		Shell:            n.Get("shell"),
		WorkingDirectory: n.Get("working-directory"),
		With:             n.Get("with"),
	}
	for _, kind := range []StepKind{RunStep, UsesStep, WaitStep, WaitAllStep, CancelStep, ParallelStep} {
		if n.Get(string(kind)) != nil {
			s.Kind = kind
		}
	}

	switch value := n.Get(string(s.Kind)); s.Kind {
	case RunStep:
	case UsesStep:
		var err error
		s.Uses, err = ParseReference(value.Text())
		if err != nil {
			c.problems.Addf(value.Pos, "%v", err)
		}
	case WaitStep, CancelStep:
		s.Targets = value.Texts()
		for _, target := range value.List() {
			c.checkTarget(s, target)
		}
	case WaitAllStep:
		if value.Literal.Kind() == expr.KindBool && !value.True() {
			c.problems.Addf(value.Pos, "The value of 'wait-all' must be true or omitted")
		}
	case ParallelStep:
		for _, item := range value.Items {
			s.Members = append(s.Members, c.member(item))
		}
	}

	if s.ID != "" {
		c.ids.claim(n.Get("id"), c.problems)
	}
	return s
}

func conditionOf(n *schema.Node) *schema.Node {
	if condition := n.Get("if"); condition != nil {
		return condition
	}
	return schema.Implied("success", n.Pos)
}

func (c *stepConverter) checkTarget(s *Step, target *schema.Node) {
	switch id := target.Text(); {
	case strings.HasPrefix(id, "__"):
		c.problems.Addf(target.Pos, "The identifier '%s' is invalid. IDs starting with '__' are reserved.", id)
	case strings.EqualFold(id, s.ID):
		c.problems.Addf(target.Pos, "Step '%s' cannot reference itself", s.ID)
	case c.ids[strings.ToLower(id)] == 0:
		c.problems.Add(schema.Problem{
			Pos:     target.Pos,
			Message: fmt.Sprintf("Step references unknown step ID '%s'", id),
			Hint:    suggest.Hint(id, slices.Sorted(maps.Keys(c.ids))),
		})
	}
}

func (c *stepConverter) member(n *schema.Node) *Step {
	s := c.step(n)
	switch {
	case n.Get("background") != nil:
		c.problems.Addf(n.Pos, "'background' is not allowed inside a parallel block, whose steps all run in the background")
	case s.Kind != RunStep && s.Kind != UsesStep:
		c.problems.Addf(n.Pos, "'%s' is not allowed inside a parallel block", s.Kind)
	}
	s.Background = true
	return s
}
