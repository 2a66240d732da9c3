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

// comparison compares a job's log with that of its last pass. A nil comparison does nothing.
type comparison struct {
	passes Passes
	spec   *Spec
	log    *baseline.Job
	// passed loads the sketch of the last pass, once. It is called only for a job that has failed.
	passed func() *baseline.Sketch
}

// newComparison returns nil if the machine keeps no passes.
func newComparison(spec *Spec, machine Machine) *comparison {
	if machine.Passes == nil {
		return nil
	}
	return &comparison{
		passes: machine.Passes,
		spec:   spec,
		log:    baseline.NewJob(machine.Name, time.Now),
		passed: sync.OnceValue(func() *baseline.Sketch { return baseline.Decode(machine.Passes.Last(spec)) }),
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

// conclude keeps the sketch of a job that has passed, or adds what has changed to the fault of one that has not.
func (c *comparison) conclude(report *reporter, secrets *redactor) {
	if c == nil {
		return
	}
	switch fault := report.fault(); {
	case fault == nil:
		if err := c.passes.Keep(c.spec, c.log.Sketch(secrets.holds).Encode()); err != nil {
			report.remember("A later failure cannot be compared with this pass: " + err.Error())
		}
	case fault.Cause == result.CauseCancelled, fault.Cause == result.CauseConfig:
		// No package, image or runner is to blame for these.
	default:
		compared := *fault // Other jobs may have the same fault.
		compared.Changes = c.log.ChangesSince(c.lastPass(), secrets.holds)
		report.update(func(job *result.Job) { job.Fault = &compared })
	}
}
