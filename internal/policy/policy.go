// Package policy reads .github/baton.yml, which holds what Baton needs to know and a workflow cannot say.
package policy

import (
	"baton/internal/bytesize"
	"baton/internal/template"
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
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
	Memory     int64
	CPUs       float64
	GPUs, TPUs *int
}

func (r Resources) over(wider Resources) Resources {
	return Resources{cmp.Or(r.Memory, wider.Memory), cmp.Or(r.CPUs, wider.CPUs), cmp.Or(r.GPUs, wider.GPUs), cmp.Or(r.TPUs, wider.TPUs)}
}

// Policy is a parsed file. The zero Policy says nothing.
type Policy struct {
	defaults     Resources
	labels, jobs map[string]Resources
	// JobKeys are the keys under `jobs`, as written.
	JobKeys []*template.Node
}

// For combines the rules for a job: its own, then those of its labels in order, then the defaults.
func (p Policy) For(jobID string, labels []string) Resources {
	resources := p.jobs[strings.ToLower(jobID)]
	for _, label := range labels {
		resources = resources.over(p.labels[strings.ToLower(label)])
	}
	return resources.over(p.defaults)
}

// Sets reports whether any rule satisfies the test.
func (p Policy) Sets(test func(Resources) bool) bool {
	return test(p.defaults) || slices.ContainsFunc(slices.AppendSeq(slices.Collect(maps.Values(p.labels)), maps.Values(p.jobs)), test)
}

// Parse reads a policy. Its error is a template.Problems.
func Parse(file, text string) (Policy, error) {
	raw, err := template.ReadYAML(file, text, template.DefaultLimits())
	if problems, _ := errors.AsType[template.Problems](err); len(problems) == 1 && problems[0].Message == template.EmptyFile {
		return Policy{}, nil
	} else if err != nil {
		return Policy{}, err
	}
	number := template.Number()
	rule := template.Struct(template.Fields{"memory": template.String(), "cpus": number, "gpus": number, "tpus": number}).OrNull()
	rules := template.MapOf(rule).OrNull()
	root, problems := template.Conform(raw, template.Struct(template.Fields{"defaults": rule, "labels": rules, "jobs": rules}).OrNull())
	if len(problems) > 0 {
		return Policy{}, problems
	}
	p := Policy{defaults: convert(root.Get("defaults"), &problems), labels: map[string]Resources{}, jobs: map[string]Resources{}}
	for label, rule := range root.Get("labels").Entries() {
		p.labels[strings.ToLower(label.Text())] = convert(rule, &problems)
	}
	for id, rule := range root.Get("jobs").Entries() {
		p.jobs[strings.ToLower(id.Text())], p.JobKeys = convert(rule, &problems), append(p.JobKeys, id)
	}
	return p, problems.Err()
}

func convert(rule *template.Node, problems *template.Problems) (r Resources) {
	if memory := rule.Get("memory"); memory != nil {
		var size bytesize.Size
		if err := size.Set(memory.Text()); err != nil || size < MinMemory {
			problems.Add(template.Problem{Pos: memory.Pos, Message: "'" + memory.Text() + "' is no memory limit", Hint: "write at least 6M, with a unit, as in 16G"})
		}
		r.Memory = int64(size)
	}
	if cpus := rule.Get("cpus"); cpus != nil {
		if r.CPUs = cpus.Value().Number(); !(r.CPUs >= MinCPUs && r.CPUs <= math.MaxInt16) {
			problems.Addf(cpus.Pos, "'cpus' must be from %v to %d", MinCPUs, math.MaxInt16)
		}
	}
	count := func(key string) *int {
		given := rule.Get(key)
		if given == nil {
			return nil
		}
		n := given.Value().Number()
		if n < 0 || n > math.MaxInt16 || n != math.Trunc(n) {
			problems.Addf(given.Pos, "'%s' must be a whole number of devices", key)
		}
		return new(int(n))
	}
	r.GPUs, r.TPUs = count("gpus"), count("tpus")
	return r
}
