package daemon

import "baton/internal/job"

// passes implements job.Passes for one job. The last pass has come with the task, and a new sketch goes with the result.
type passes struct{ lease *lease }

func (p passes) Last(*job.Spec) []byte { return p.lease.task.LastPass }

func (p passes) Keep(_ *job.Spec, sketch []byte) error {
	p.lease.mu.Lock()
	defer p.lease.mu.Unlock()
	p.lease.sketch = sketch
	return nil
}
