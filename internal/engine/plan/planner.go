package plan

import (
	"baton/internal/base/clip"
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"errors"
	"fmt"
	"strings"
)

// Request is what a run starts from.
type Request struct {
	Github, Inputs, Vars *expr.Object
	Selection            Selection
}

// Action is what a Decision asks for.
type Action uint8

// The actions.
const (
	// Start asks for the leg to be run, and for Finish to be called with its result.
	Start Action = iota
	// Stop asks a started leg to wind down. Finish must still be called.
	Stop
	// Acquire asks for a concurrency group. Call Admit once the leg holds it, or Cancel.
	Acquire
	// Ended says that the leg is complete, and holds and awaits no group any more.
	Ended
)

// Decision is one thing for the planner's owner to do.
type Decision struct {
	Action Action
	*Place
	Concurrency workflow.Concurrency
}

// Planner applies a workflow's rules to the state of one run. It is not safe for concurrent use.
type Planner struct {
	run       *Run
	root      *Place
	places    map[string]*Place
	decisions []Decision
	// supplied is set in a preview.
	supplied func(*Place) map[string]string

	budget budget
	// meter is set while expressions are being evaluated.
	meter  *expr.Meter
	ration *Ration
	// interrupted says that Advance has left something undone, since the ration ran out.
	interrupted bool
	// touched holds the jobs that may have changed since Changes was last called.
	touched []*Place
}

// New starts a run. Its error is a schema.Problems.
func New(w *workflow.Workflow, request Request) (*Planner, error) {
	root := &Leg{Status: Admitted, Inputs: request.Inputs}
	run := &Run{
		Version:   wholeFormat,
		Title:     clip.Text(w.Name, MaxName),
		Github:    request.Github,
		Vars:      request.Vars,
		Selection: request.Selection,
		Root:      root,
	}
	p, err := Resume(w, run)
	if err != nil {
		return nil, err
	}
	if p.Size() > Budget {
		return nil, overBudget(w.Root.Pos)
	}

	scope := p.workflowScope(root.Inputs)
	scope.meter = expr.NewMeter(maxRunWork)
	title, err := w.RunName.Eval(scope)
	if err != nil {
		return nil, err
	}
	if text := strings.TrimSpace(title.Text()); text != "" {
		run.Title = clip.Text(text, MaxName)
	}
	return p, root.need(w.Concurrency, scope)
}

// Resume continues a run of the same workflow from the whole of its state. For Changes, all of that state is new.
func Resume(w *workflow.Workflow, run *Run) (*Planner, error) {
	if run.Version != wholeFormat {
		return nil, unknownFormat(run)
	}
	p := &Planner{run: run, root: &Place{Leg: run.Root, called: w}}
	if !p.root.fits() || !p.root.walk((*Place).fits) {
		return nil, errOtherWorkflow
	}
	p.takeStock()
	return p, nil
}

var errOtherWorkflow = errors.New("the stored run belongs to a different workflow")

func unknownFormat(run *Run) error {
	return fmt.Errorf("the run is stored in format %d, and this version reads up to format %d", run.Version, headFormat)
}

// takeStock derives from the run's state all else that the planner keeps.
func (p *Planner) takeStock() {
	p.places = map[string]*Place{}
	p.touched = nil
	p.budget = newBudget(p.run)
	note := func(place *Place) bool {
		p.places[place.Leg.Key] = place
		place.Leg.settled = false
		place.Leg.saved = legProgress{}
		place.Leg.Inputs = p.budget.share(place.Leg.Inputs)
		p.budget.spent += place.legSize()
		if place.Leg.Jobs == nil {
			return true
		}

		p.budget.spent += place.jobsSize()
		for i, job := range place.Leg.Jobs {
			job.settled = false
			job.touched = false
			job.saved = jobProgress{}
			if outputs := job.Outputs.Object(); outputs != nil {
				job.Outputs = p.budget.share(outputs).Value()
				p.budget.spent += membersSize(outputs)
			}
			p.touch(place.inner(i))
		}
		return true
	}
	note(p.root)
	p.root.walk(note)
}

func (p *Place) fits() bool {
	if p.Leg.Jobs == nil {
		return true
	}
	if p.called == nil || len(p.called.Jobs) != len(p.Leg.Jobs) {
		return false
	}
	for i, job := range p.Leg.Jobs {
		if job.ID != p.called.Jobs[i].ID {
			return false
		}
	}
	return true
}

// State returns the run, for storing or showing. The caller must not change it.
func (p *Planner) State() *Run { return p.run }

// Done reports whether the run has ended.
func (p *Planner) Done() bool { return p.run.Root.Status == Completed }

// Admit records that a blocked leg now holds its group.
func (p *Planner) Admit(key string) {
	if place := p.places[key]; place.Leg.Status == Blocked {
		place.Leg.Status = Admitted
		p.stir(place)
	}
}

// Cancel asks a leg to stop; the key "" is the whole run. The reason completes "Cancelled ...".
func (p *Planner) Cancel(key, reason string) {
	place := p.places[key]
	place.Leg.cancel(reason)
	p.stir(place)
}

func (l *Leg) cancel(reason string) {
	if l.Status != Completed && l.Cancellation == "" {
		l.Cancellation = reason
		l.unsettleJobs()
	}
}

// Refuse fails a blocked leg that will not get its group.
func (p *Planner) Refuse(key string, cause result.Cause, message string) {
	if place := p.places[key]; place.Leg.Status == Blocked {
		place.Leg.Jobs = nil
		place.Leg.fail(&result.Fault{Cause: cause, Message: message, Location: place.pos().String()})
		p.stir(place)
	}
}

// Finish records the result of a started leg. A leg whose outputs do not fit the run's budget fails instead.
func (p *Planner) Finish(key string, outcome result.Job) {
	place := p.places[key]
	leg := place.Leg
	if leg.Status != Active {
		return
	}
	leg.Status = Completed
	leg.Conclusion = outcome.Conclusion
	leg.Fault = outcome.Fault
	leg.Refused = outcome.Refused
	p.stir(place)
	p.mergeOutputs(place, expr.ObjectOf(outcome.Outputs).Value())
}

// mergeOutputs lets the leg that ends last win, except with an empty value. It leaves the job's earlier outputs as they are,
// since contexts may refer to them.
func (p *Planner) mergeOutputs(place *Place, outputs expr.Value) {
	job := place.Job
	if outputs.Kind() == expr.KindUnknown || job.Outputs.Kind() == expr.KindUnknown {
		job.Outputs = expr.Unknown()
		return
	}
	earlier := job.Outputs.Object()
	news := expr.NewObject()
	for name, value := range outputs.Object().All() {
		if value.String() != "" && value != earlier.Get(name) {
			news.Set(name, value)
		}
	}
	if news.Len() == 0 {
		return
	}

	before := p.budget.mark()
	merged := earlier.Clone().Merge(p.budget.share(news))
	p.budget.spent += membersSize(merged) - membersSize(earlier)
	if p.budget.brokenSince(before) {
		p.budget.restore(before)
		if place.Leg.Conclusion == result.Success {
			place.Leg.fail(overBudget(place.pos()))
		}
		return
	}
	job.Outputs = merged.Value()
}

// fail ends a leg for a mistake in its workflow.
func (l *Leg) fail(err error) {
	l.Status = Completed
	l.Conclusion = result.Failure
	l.Fault = ConfigFault(err)
	l.Rejected = true
}

// ConfigFault describes an error from parsing or evaluating a file, unless it has a cause already.
func ConfigFault(err error) *result.Fault {
	if fault, ok := errors.AsType[*result.Fault](err); ok {
		return fault
	}
	fault := &result.Fault{Cause: result.CauseConfig, Message: err.Error()}
	if problems, ok := errors.AsType[schema.Problems](err); ok {
		fault.Message = problems[0].Message
		fault.Advice = problems[0].Hint
		fault.Location = problems[0].Pos.String()
	}
	fault.Message = clipMiddle(fault.Message)
	return fault
}

// clipMiddle shortens a message that quotes a long value. Its end stays, since that names the expression.
func clipMiddle(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	end := strings.ToValidUTF8(message[len(message)-maxMessage/2:], "")
	return clip.Text(message, maxMessage/2) + end
}

func (l *Leg) skip(reason string) {
	l.Status = Completed
	l.Conclusion = result.Skipped
	l.Reason = reason
}

// need adds the group of a `concurrency` key to those that the leg must hold.
func (l *Leg) need(concurrency *schema.Node, scope expr.Scope) error {
	group, err := workflow.EvalConcurrency(concurrency, scope)
	if group != nil {
		l.Groups = append(l.Groups, *group)
	}
	return err
}
