package plan

import (
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Part is one job, leg or long text of a run. A run is stored as its Head and its parts, so that a decision costs the
// parts that it changes, and not the whole run.
type Part struct {
	// Key says where the part belongs. In the order of their bytes, each key comes after those that it depends on.
	// A text has "#000007", the run's own leg "r", its fourth job "r.00003", and that job's first leg "r.00003.000".
	Key  string
	JSON string
}

const (
	textPrefix = "#"
	rootKey    = "r"
)

// legPart is the JSON of a leg, which has no Jobs there.
type legPart struct {
	Leg
	Entered bool `json:"entered,omitempty"`
	// Shared has the index of the text of each input that is null in its place.
	Shared map[string]int `json:"shared,omitempty"`
}

// jobPart is the JSON of a job, which has no Legs there.
type jobPart struct {
	Job
	// Shared has the index of the text of each output that is null in its place.
	Shared map[string]int `json:"shared,omitempty"`
}

// legProgress is all that can change in a leg once its job has been expanded.
type legProgress struct {
	status       Status
	conclusion   result.Conclusion
	cancellation string
	fault        *result.Fault
	requested    int
	entered      bool
	stopping     bool
	announced    bool
}

func (l *Leg) progress() legProgress {
	return legProgress{
		status:       l.Status,
		conclusion:   l.Conclusion,
		cancellation: l.Cancellation,
		fault:        l.Fault,
		requested:    l.Requested,
		entered:      l.Jobs != nil,
		stopping:     l.Stopping,
		announced:    l.Announced,
	}
}

// jobProgress is all that can change in a job. It is zero until the job is expanded, and such a job has no part.
type jobProgress struct {
	result       result.Conclusion
	outputs      *expr.Object
	expanded     bool
	reconsidered bool
}

func (j *Job) progress() jobProgress {
	return jobProgress{result: j.Result, outputs: j.Outputs.Object(), expanded: j.Legs != nil, reconsidered: j.Reconsidered}
}

// Head returns what stays the same throughout an attempt of the run.
func (p *Planner) Head() *Run {
	head := *p.run
	head.Version = headFormat
	head.Root = &Leg{Inputs: p.run.Root.Inputs}
	return &head
}

// IsHead reports whether a stored run comes from Head, and is for Restore. Otherwise it is whole, and is for Resume.
func (r *Run) IsHead() bool { return r.Version == headFormat }

// Changes passes on each part that is new, or has changed, since the last call. After an error the planner is of no use.
func (p *Planner) Changes(save func(Part)) error {
	encode := func(key string, value any) error {
		text, err := json.Marshal(value)
		if err != nil {
			return fmt.Errorf("encode the part %s of the plan: %w", key, err)
		}
		save(Part{Key: key, JSON: string(text)})
		return nil
	}

	for b := &p.budget; b.savedTexts < len(b.texts); b.savedTexts++ {
		if err := encode(fmt.Sprintf("%s%06d", textPrefix, b.savedTexts), b.texts[b.savedTexts]); err != nil {
			return err
		}
	}
	if part, changed := p.legChange(p.run.Root); changed {
		if err := encode(rootKey, part); err != nil {
			return err
		}
	}
	for _, place := range p.touched {
		place.Job.touched = false
		key := place.jobKey()
		if part, changed := p.jobChange(place.Job); changed {
			if err := encode(key, part); err != nil {
				return err
			}
		}
		for _, leg := range place.Job.Legs {
			if part, changed := p.legChange(leg); changed {
				if err := encode(legKey(key, leg), part); err != nil {
					return err
				}
			}
		}
	}
	p.touched = nil
	return nil
}

func (p *Place) jobKey() string {
	call := rootKey
	if p.Caller.Job != nil {
		call = legKey(p.Caller.jobKey(), p.Caller.Leg)
	}
	return fmt.Sprintf("%s.%05d", call, p.Workflow.JobIndex(p.Job.ID))
}

func legKey(jobKey string, leg *Leg) string { return fmt.Sprintf("%s.%03d", jobKey, leg.Index) }

func (p *Planner) legChange(leg *Leg) (*legPart, bool) {
	if leg.saved == leg.progress() {
		return nil, false
	}
	leg.saved = leg.progress()
	part := &legPart{Leg: *leg, Entered: leg.Jobs != nil}
	part.Jobs = nil
	part.Inputs, part.Shared = p.budget.withoutTexts(leg.Inputs)
	return part, true
}

func (p *Planner) jobChange(job *Job) (*jobPart, bool) {
	if job.saved == job.progress() {
		return nil, false
	}
	job.saved = job.progress()
	part := &jobPart{Job: *job}
	part.Legs = nil
	if outputs := job.Outputs.Object(); outputs != nil {
		outputs, part.Shared = p.budget.withoutTexts(outputs)
		part.Outputs = outputs.Value()
	}
	return part, true
}

// withoutTexts returns some members with null in place of each shared text, and the indexes of those texts.
func (b *budget) withoutTexts(members *expr.Object) (*expr.Object, map[string]int) {
	indexes := map[string]int{}
	for name, value := range members.All() {
		if !isShared(value) {
			continue
		}
		// A short text that was not valid UTF-8 can come back from storage as a long one, which then stays in its place.
		if index, known := b.indexes[value.String()]; known {
			indexes[name] = index
		}
	}
	if len(indexes) == 0 {
		return members, nil
	}
	members = members.Clone()
	for name := range indexes {
		members.Set(name, expr.Value{})
	}
	return members, indexes
}

var errMissingPart = errors.New("a part that it depends on is missing")

// putTexts is the inverse of withoutTexts.
func (b *budget) putTexts(members *expr.Object, indexes map[string]int) error {
	for name, index := range indexes {
		if members == nil || index < 0 || index >= len(b.texts) {
			return errMissingPart
		}
		members.SetString(name, b.texts[index])
	}
	return nil
}

// Parts passes stored parts to apply, in the order of their keys. It stops at the first error, and returns it.
type Parts func(apply func(Part) error) error

// Restore continues a run of the same workflow from its head and all of its parts.
func Restore(w *workflow.Workflow, head *Run, parts Parts) (*Planner, error) {
	if !head.IsHead() {
		return nil, unknownFormat(head)
	}
	run := *head
	run.Version = wholeFormat
	run.Root = &Leg{}
	p := &Planner{run: &run, root: &Place{Leg: run.Root, called: w}, places: map[string]*Place{}, budget: newBudget(&run)}
	if err := p.Update(parts); err != nil {
		return nil, err
	}
	if run.Root.Status == "" {
		return nil, errors.New("the plan has no part for the run itself")
	}
	return p, nil
}

// Update brings the planner up to date with the changes that another planner of the same attempt has made.
// It must have no unsaved change of its own. A part that it has already does no harm.
func (p *Planner) Update(parts Parts) error {
	return parts(func(part Part) error {
		if err := p.apply(part); err != nil {
			return fmt.Errorf("read the part %s of the plan: %w", part.Key, err)
		}
		return nil
	})
}

func (p *Planner) apply(part Part) error {
	if number, isText := strings.CutPrefix(part.Key, textPrefix); isText {
		return p.budget.applyText(number, part.JSON)
	}
	place, err := p.locate(part.Key)
	if err != nil || place == nil {
		return err
	}
	p.stir(place)
	if place.Leg == nil {
		return p.applyJob(place, part.JSON)
	}
	return p.applyLeg(place, part.JSON)
}

func (b *budget) applyText(number, encoded string) error {
	index, err := strconv.Atoi(number)
	if err != nil || index < len(b.texts) {
		return err
	}
	if index > len(b.texts) {
		return errMissingPart
	}
	var text string
	if err := json.Unmarshal([]byte(encoded), &text); err != nil {
		return err
	}
	b.addText(text)
	b.savedTexts = len(b.texts)
	return nil
}

// locate returns the place of a part, and adds a blank leg if the part is its job's next.
// It returns nil for a part within a call that has dropped its jobs.
func (p *Planner) locate(key string) (*Place, error) {
	place := p.root
	for _, step := range strings.Split(key, ".")[1:] {
		i, err := strconv.Atoi(step)
		switch {
		case err != nil:
			return nil, err
		case place.Leg != nil && place.Leg.Jobs == nil:
			return nil, nil
		case place.Leg != nil && (i < 0 || i >= len(place.Leg.Jobs)):
			return nil, errOtherWorkflow
		case place.Leg != nil:
			place = place.inner(i)
		case i < 0 || i > len(place.Job.Legs):
			return nil, errMissingPart
		case i == len(place.Job.Legs):
			place.Job.Legs = append(place.Job.Legs, &Leg{})
			place = place.with(place.Job.Legs[i])
		default:
			place = p.places[place.Job.Legs[i].Key]
		}
	}
	return place, nil
}

func (p *Planner) applyJob(place *Place, encoded string) error {
	var part jobPart
	if err := json.Unmarshal([]byte(encoded), &part); err != nil {
		return err
	}
	job := place.Job
	if part.ID != job.ID {
		return errOtherWorkflow
	}
	if err := p.budget.putTexts(part.Outputs.Object(), part.Shared); err != nil {
		return err
	}

	p.budget.spent += membersSize(part.Outputs.Object()) - membersSize(job.Outputs.Object())
	part.Legs = job.Legs
	part.touched = job.touched
	*job = part.Job
	job.saved = job.progress()
	job.saved.expanded = !job.Unselected // Its legs follow.
	place.unsettleDependents()
	return nil
}

func (p *Planner) applyLeg(place *Place, encoded string) error {
	var part legPart
	if err := json.Unmarshal([]byte(encoded), &part); err != nil {
		return err
	}
	if part.Entered && place.called == nil {
		return errOtherWorkflow
	}
	if err := p.budget.putTexts(part.Inputs, part.Shared); err != nil {
		return err
	}

	leg := place.Leg
	isNew := leg.Status == ""
	if part.Entered {
		part.Jobs = leg.Jobs
	}
	*leg = part.Leg
	if isNew {
		p.places[leg.Key] = place
		p.budget.spent += place.legSize()
	}
	if part.Entered && leg.Jobs == nil {
		place.addJobs()
		p.budget.spent += place.jobsSize()
	}
	leg.unsettleJobs()
	leg.saved = leg.progress()
	return nil
}
