// Package policy reads .github/baton.yml, which holds what Baton needs to know and a workflow cannot say.
package policy

import (
	"baton/internal/engine/diagnose"
	"baton/internal/workflow/schema"
	"cmp"
	"strings"
	"time"
)

// File is the policy's path in a repository.
const File = ".github/baton.yml"

// MinMemory and MinCPUs are the least that a job can be given. They are the limits of the Docker engine.
const (
	MinMemory = 6 << 20
	MinCPUs   = 0.01
)

// Resources is what a job may use. Zero and nil leave the choice to a wider rule.
type Resources struct {
	Memory int64   `json:"memory,omitempty"`
	CPUs   float64 `json:"cpus,omitempty"`
	GPUs   *int    `json:"gpus,omitempty"`
	TPUs   *int    `json:"tpus,omitempty"`
}

// Rule is all that a policy says about a job. Zero and nil leave the choice to a wider rule.
type Rule struct {
	Resources
	// Retries is the most automatic retries that the job gets.
	Retries *int
	// RetryDeployments allows automatic retries of a job that has an environment and has begun.
	RetryDeployments *bool
	// RetryMemory is the memory that a job gets after it was killed for memory.
	RetryMemory int64
	// QueueTimeout is how long the job may wait for a runner. It matters on a server only.
	QueueTimeout time.Duration
	// Priority orders the jobs of one repository. It matters on a server only.
	Priority *int
}

// over returns r, with each setting that it leaves open taken from a wider rule.
func (r Rule) over(wider Rule) Rule {
	return Rule{
		Resources: Resources{
			Memory: cmp.Or(r.Memory, wider.Memory),
			CPUs:   cmp.Or(r.CPUs, wider.CPUs),
			GPUs:   cmp.Or(r.GPUs, wider.GPUs),
			TPUs:   cmp.Or(r.TPUs, wider.TPUs),
		},
		Retries:          cmp.Or(r.Retries, wider.Retries),
		RetryDeployments: cmp.Or(r.RetryDeployments, wider.RetryDeployments),
		RetryMemory:      cmp.Or(r.RetryMemory, wider.RetryMemory),
		QueueTimeout:     cmp.Or(r.QueueTimeout, wider.QueueTimeout),
		Priority:         cmp.Or(r.Priority, wider.Priority),
	}
}

// Policy is a parsed file. The zero Policy says nothing.
type Policy struct {
	defaults     Rule
	labels, jobs map[string]Rule
	// JobKeys are the keys under `jobs`, as written.
	JobKeys    []*schema.Node
	Signatures []diagnose.Signature
}

// For combines the rules for a job: its own, then those of its labels in order, then the defaults.
func (p Policy) For(jobID string, labels []string) Rule {
	rule := p.jobs[strings.ToLower(jobID)]
	for _, label := range labels {
		rule = rule.over(p.labels[strings.ToLower(label)])
	}
	return rule.over(p.defaults)
}

// Sets reports whether any rule satisfies the test.
func (p Policy) Sets(test func(Rule) bool) bool {
	for _, rules := range []map[string]Rule{p.labels, p.jobs} {
		for _, rule := range rules {
			if test(rule) {
				return true
			}
		}
	}
	return test(p.defaults)
}
