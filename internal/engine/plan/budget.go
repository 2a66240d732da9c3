package plan

import (
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"fmt"
)

// Budget is the most bytes that a run's plan may take. Each limit of a workflow is reasonable alone, but matrices and calls
// multiply them. So whatever is added to a plan is counted first, and the job that would pass the budget fails.
const Budget = 64 << 20

// MaxName is the size in bytes to which the names of runs and jobs are cut.
const MaxName = 1000

const (
	// maxMessage is the size to which the message about a mistake is cut.
	maxMessage = 2000
	// legBytes is what each leg counts for at least. Of that, legAllowance is for its own name, labels, matrix and inputs.
	legBytes     = 2 << 10
	legAllowance = 1 << 10
	// textBytes is what a text takes besides its characters, and memberBytes what a member of an object does.
	textBytes   = 16
	memberBytes = 96
	// minShared is the size from which an input or an output is kept once, however many legs have it.
	minShared = 256
)

// budget counts the size of a plan, and keeps the long texts that its legs share.
type budget struct {
	spent int
	// texts only grows, so a text's index is its name among the run's Parts. The first savedTexts are no change any more.
	texts      []string
	indexes    map[string]int
	savedTexts int
}

func newBudget(run *Run) budget {
	return budget{spent: run.Github.Value().Size() + run.Vars.Value().Size(), indexes: map[string]int{}}
}

// Size returns how much of its Budget the run has spent.
func (p *Planner) Size() int { return p.budget.spent }

// Memory returns about how much memory the planner takes. Most legs leave their allowance unused.
func (p *Planner) Memory() int { return p.budget.spent - len(p.places)*legAllowance + legAllowance }

func overBudget(pos schema.Pos) error {
	return schema.Problems{{
		Pos:     pos,
		Message: fmt.Sprintf("The run's jobs, matrices, inputs and outputs would pass its budget of %d MiB", Budget>>20),
		Hint:    fmt.Sprintf("split the run, or pass large data as artifacts; each job counts for at least %d KiB", legBytes>>10),
	}}
}

// mark is how a budget stood at some moment.
type mark struct{ spent, texts int }

func (b *budget) mark() mark { return mark{spent: b.spent, texts: len(b.texts)} }

// brokenSince reports whether what has been added since a mark passes the budget.
func (b *budget) brokenSince(m mark) bool { return b.spent > m.spent && b.spent > Budget }

// restore takes back all that has been added since a mark.
func (b *budget) restore(m mark) {
	for _, text := range b.texts[m.texts:] {
		delete(b.indexes, text)
	}
	clear(b.texts[m.texts:])
	b.texts = b.texts[:m.texts]
	b.spent = m.spent
}

// share counts the long texts among some members, each only if the run does not have it yet.
// It returns the members with the run's own copies of those texts.
func (b *budget) share(members *expr.Object) *expr.Object {
	shared := members
	for name, value := range members.All() {
		if !isShared(value) {
			continue
		}
		index, known := b.indexes[value.String()]
		if !known {
			b.addText(value.String())
			continue
		}
		if shared == members {
			shared = members.Clone()
		}
		shared.SetString(name, b.texts[index])
	}
	return shared
}

func (b *budget) addText(text string) {
	b.indexes[text] = len(b.texts)
	b.texts = append(b.texts, text)
	b.spent += memberBytes + len(text)
}

func isShared(value expr.Value) bool {
	return value.Kind() == expr.KindString && len(value.String()) >= minShared
}

// membersSize returns the size of inputs or outputs, without the texts that are shared.
func membersSize(members *expr.Object) int {
	size := 0
	for name, value := range members.All() {
		size += memberBytes + len(name)
		if !isShared(value) {
			size += len(value.String())
		}
	}
	return size
}

// jobsSize returns what the jobs of a call count for, each with one leg. They are paid for when the call is entered,
// so that a job can always be given the leg that says why it was skipped or refused.
func (p *Place) jobsSize() int {
	size := len(p.called.Jobs) * (legBytes + p.inheritedSize())
	for _, definition := range p.called.Jobs {
		size += p.needsSize(definition.Needs)
	}
	return size
}

// legSize returns what a leg counts for, beyond what was paid for its job.
func (p *Place) legSize() int {
	leg := p.Leg
	own := len(leg.RunnerGroup) + len(leg.Container) + len(leg.Environment) + matrixSize(leg.Matrix) + membersSize(leg.Inputs)
	for _, label := range leg.Labels {
		own += textBytes + len(label)
	}
	for _, group := range leg.Groups {
		own += textBytes + len(group.Group)
	}

	size := max(own-legAllowance, 0)
	if leg.Index > 0 {
		size += legBytes + p.Caller.inheritedSize() + p.Caller.needsSize(p.Definition.Needs)
	}
	return size
}

// inheritedSize returns what each job within a call repeats of that call and of its callers, when it is described.
func (p *Place) inheritedSize() int {
	if p.Caller == nil {
		return 0
	}
	size := p.Caller.inheritedSize() + p.Caller.needsSize(p.Definition.Needs) + len(p.Job.ID)
	return size + matrixSize(p.Leg.Matrix)
}

// matrixSize returns what the values of a leg count for. Beyond the usual size they count several times, since they are
// also stored with the leg's job, and are read by all who view the run.
func matrixSize(values *expr.Object) int {
	const usual, copies = 4 << 10, 4
	if values == nil {
		return 0
	}
	size := values.Value().Size()
	return min(size, usual) + copies*max(size-usual, 0)
}

// needsSize returns the size of the needs of one of a call's jobs.
func (p *Place) needsSize(needs []*schema.Node) int {
	size := 0
	for _, need := range needs {
		size += textBytes + len(p.Leg.Key) + len(need.Text())
	}
	return size
}
