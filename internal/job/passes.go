package job

import (
	"baton/internal/engine/diagnose/baseline"
	"baton/internal/engine/plan"
	"baton/internal/engine/result"
	"encoding/json"
	"slices"
	"sync"
	"time"
)

// Passes keeps the sketch of each job's last pass, in its stored form.
type Passes interface {
	// Last returns the sketch for a job, or nil if there is none.
	Last(spec *Spec) []byte
	// Keep is called when a job has passed.
	Keep(spec *Spec, sketch []byte) error
}

// PassKey is the same for each run of one leg of a job, in the workflow at a path. A leg is known by
// its matrix values, since its position moves when the matrix is edited and its name may have anything in it.
func PassKey(workflow string, place *plan.Place) string {
	parts := []string{workflow}
	for ; place.Caller != nil; place = place.Caller {
		parts = append(parts, place.Job.ID)
		var values []string
		for name, value := range place.Leg.Matrix.All() {
			encoded, _ := json.Marshal(value) // It is plain data.
			values = append(values, name+"="+string(encoded))
		}
		slices.Sort(values)
		parts = append(parts, values...)
	}
	return baseline.Key(parts...)
}

// comparison sets a job beside its last pass. A nil comparison does nothing.
type comparison struct {
	log *baseline.Job
	// passed is called only for a job that has failed.
	passed func() *baseline.Sketch
}

func (r *runner) newComparison() *comparison {
	if r.Passes == nil {
		return nil
	}
	return &comparison{
		log:    baseline.NewJob(r.Name, time.Now),
		passed: sync.OnceValue(func() *baseline.Sketch { return baseline.Decode(r.Passes.Last(r.spec)) }),
	}
}

func (c *comparison) read(step int, lines []byte) {
	if c != nil {
		c.log.Log(step, lines)
	}
}

func (c *comparison) failStep(step int) {
	if c != nil {
		c.log.Fail(step)
	}
}

func (c *comparison) endStep(step int, last []byte) {
	if c != nil {
		c.log.EndStep(step, last)
	}
}

func (c *comparison) lastPass() *baseline.Sketch {
	if c == nil {
		return nil
	}
	return c.passed()
}

// compare keeps the sketch of a job that has passed, or says what has changed for one that has not.
func (r *runner) compare() {
	if r.comparison == nil {
		return
	}
	r.mu.Lock()
	fault := r.report.Fault
	r.mu.Unlock()
	switch {
	case fault == nil:
		if err := r.Passes.Keep(r.spec, r.comparison.log.Sketch(r.masker.Holds).Encode()); err != nil {
			r.remember("A later failure cannot be compared with this pass: " + err.Error())
		}
	case fault.Cause == result.CauseCancelled, fault.Cause == result.CauseConfig:
		// No package, image or runner is to blame for these.
	default:
		compared := *fault // Other jobs may have the same fault.
		compared.Changes = r.comparison.log.ChangesSince(r.comparison.lastPass(), r.masker.Holds)
		r.mu.Lock()
		r.report.Fault = &compared
		r.mu.Unlock()
	}
}
