// Package policy reads .github/baton.yml, which holds what Baton needs to know and a workflow cannot say.
package policy

import (
	"baton/internal/base/bytesize"
	"baton/internal/engine/diagnose"
	"baton/internal/workflow/schema"
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// File is the policy's path in a repository.
const File = ".github/baton.yml"

// The least that a job can be given: the limits of the Docker engine.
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

// Rule is all that a policy says about a job. What follows Resources matters on a server only.
type Rule struct {
	Resources
	// Retries bounds the automatic ones.
	Retries *int
	// RetryDeployments allows them for a job that has an environment and has begun.
	RetryDeployments *bool
	// RetryMemory is what a job gets after it was killed for memory.
	RetryMemory  int64
	QueueTimeout time.Duration
	// Priority orders the jobs of one repository.
	Priority *int
}

func (r Rule) over(wider Rule) Rule {
	return Rule{
		Resources{cmp.Or(r.Memory, wider.Memory), cmp.Or(r.CPUs, wider.CPUs), cmp.Or(r.GPUs, wider.GPUs), cmp.Or(r.TPUs, wider.TPUs)},
		cmp.Or(r.Retries, wider.Retries), cmp.Or(r.RetryDeployments, wider.RetryDeployments), cmp.Or(r.RetryMemory, wider.RetryMemory),
		cmp.Or(r.QueueTimeout, wider.QueueTimeout), cmp.Or(r.Priority, wider.Priority),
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

// Fixed returns the policy that gives every job the same.
func Fixed(resources Resources, signatures []diagnose.Signature) Policy {
	return Policy{defaults: Rule{Resources: resources}, Signatures: signatures}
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
	return test(p.defaults) || slices.ContainsFunc(slices.AppendSeq(slices.Collect(maps.Values(p.labels)), maps.Values(p.jobs)), test)
}

// Parse reads a policy. Its error is a schema.Problems.
func Parse(file, text string) (Policy, error) {
	raw, err := schema.ReadYAML(file, text, schema.DefaultLimits())
	if problems, _ := errors.AsType[schema.Problems](err); len(problems) == 1 && problems[0].Message == schema.EmptyFile {
		return Policy{}, nil
	} else if err != nil {
		return Policy{}, err
	}
	number := schema.Number()
	rule := schema.Struct(schema.Fields{
		"memory":                schema.String(),
		"cpus":                  number,
		"gpus":                  number,
		"tpus":                  number,
		"retries":               number,
		"retry-deployments":     schema.Bool(),
		"retry-memory":          schema.String(),
		"queue-timeout-minutes": number,
		"priority":              number,
	}).OrNull()
	rules := schema.MapOf(rule).OrNull()
	root, problems := schema.Conform(raw, schema.Struct(schema.Fields{
		"defaults":   rule,
		"labels":     rules,
		"jobs":       rules,
		"signatures": signaturesType(),
	}).OrNull())
	if len(problems) > 0 {
		return Policy{}, problems
	}
	p := Policy{defaults: convert(root.Get("defaults"), &problems), labels: map[string]Rule{}, jobs: map[string]Rule{}}
	for label, rule := range root.Get("labels").Entries() {
		p.labels[strings.ToLower(label.Text())] = convert(rule, &problems)
	}
	for id, rule := range root.Get("jobs").Entries() {
		p.jobs[strings.ToLower(id.Text())] = convert(rule, &problems)
		p.JobKeys = append(p.JobKeys, id)
	}
	p.Signatures = convertSignatures(root.Get("signatures"), &problems)
	return p, problems.Err()
}

func convert(rule *schema.Node, problems *schema.Problems) (r Rule) {
	memory := func(key string) int64 {
		var size bytesize.Size
		if given := rule.Get(key); given != nil && (size.Set(given.Text()) != nil || size < MinMemory) {
			problems.Add(schema.Problem{
				Pos:     given.Pos,
				Message: "'" + given.Text() + "' is no memory limit",
				Hint:    "write at least 6M, with a unit, as in 16G",
			})
		}
		return int64(size)
	}
	r.Memory, r.RetryMemory = memory("memory"), memory("retry-memory")
	if cpus := rule.Get("cpus"); cpus != nil {
		r.CPUs = cpus.Value().Number()
		if !(r.CPUs >= MinCPUs && r.CPUs <= math.MaxInt16) {
			problems.Addf(cpus.Pos, "'cpus' must be from %v to %d", MinCPUs, math.MaxInt16)
		}
	}
	whole := func(key string, least float64, of string) *int {
		given := rule.Get(key)
		if given == nil {
			return nil
		}
		n := given.Value().Number()
		if n < least || n > math.MaxInt16 || n != math.Trunc(n) {
			problems.Addf(given.Pos, "'%s' must be a whole number %s", key, of)
		}
		return new(int(n))
	}
	r.GPUs, r.TPUs = whole("gpus", 0, "of devices"), whole("tpus", 0, "of devices")
	r.Retries, r.Priority = whole("retries", 0, "from 0 up"), whole("priority", math.MinInt16, "from -32768 to 32767")
	if given := rule.Get("retry-deployments"); given != nil {
		r.RetryDeployments = new(given.True())
	}
	if given := rule.Get("queue-timeout-minutes"); given != nil {
		minutes := given.Value().Number()
		r.QueueTimeout = time.Duration(min(minutes, math.MaxInt16) * float64(time.Minute))
		if !(minutes > 0) {
			problems.Addf(given.Pos, "'queue-timeout-minutes' must be above 0")
		}
	}
	return r
}
