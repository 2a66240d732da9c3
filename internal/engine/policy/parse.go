package policy

import (
	"baton/internal/base/bytesize"
	"baton/internal/workflow/schema"
	"errors"
	"math"
	"strings"
	"time"
)

// Parse reads a policy. Its error is a schema.Problems.
func Parse(file, text string) (Policy, error) {
	raw, err := schema.ReadYAML(file, text, schema.DefaultLimits())
	if isEmptyFile(err) {
		return Policy{}, nil
	}
	if err != nil {
		return Policy{}, err
	}
	root, problems := schema.Conform(raw, rootType())
	if len(problems) > 0 {
		return Policy{}, problems
	}

	p := Policy{
		defaults: convertRule(root.Get("defaults"), &problems),
		labels:   map[string]Rule{},
		jobs:     map[string]Rule{},
	}
	for label, rule := range root.Get("labels").Entries() {
		p.labels[strings.ToLower(label.Text())] = convertRule(rule, &problems)
	}
	for id, rule := range root.Get("jobs").Entries() {
		p.jobs[strings.ToLower(id.Text())] = convertRule(rule, &problems)
		p.JobKeys = append(p.JobKeys, id)
	}
	p.Signatures = convertSignatures(root.Get("signatures"), &problems)
	return p, problems.Err()
}

func isEmptyFile(err error) bool {
	problems, _ := errors.AsType[schema.Problems](err)
	return len(problems) == 1 && problems[0].Message == schema.EmptyFile
}

func rootType() *schema.Type {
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
	return schema.Struct(schema.Fields{
		"defaults":   rule,
		"labels":     rules,
		"jobs":       rules,
		"signatures": signaturesType(),
	}).OrNull()
}

func convertRule(n *schema.Node, problems *schema.Problems) Rule {
	read := ruleReader{rule: n, problems: problems}
	var r Rule
	r.Memory = read.memory("memory")
	r.RetryMemory = read.memory("retry-memory")
	r.CPUs = read.cpus()
	r.GPUs = read.whole("gpus", 0, "of devices")
	r.TPUs = read.whole("tpus", 0, "of devices")
	r.Retries = read.whole("retries", 0, "from 0 up")
	r.Priority = read.whole("priority", math.MinInt16, "from -32768 to 32767")
	r.QueueTimeout = read.queueTimeout()
	if given := n.Get("retry-deployments"); given != nil {
		r.RetryDeployments = new(given.True())
	}
	return r
}

// ruleReader reads and checks the settings of one rule. A setting that is absent reads as zero or nil.
type ruleReader struct {
	rule     *schema.Node
	problems *schema.Problems
}

func (r ruleReader) memory(key string) int64 {
	given := r.rule.Get(key)
	if given == nil {
		return 0
	}
	var size bytesize.Size
	if err := size.Set(given.Text()); err != nil || size < MinMemory {
		r.problems.Add(schema.Problem{
			Pos:     given.Pos,
			Message: "'" + given.Text() + "' is no memory limit",
			Hint:    "write at least 6M, with a unit, as in 16G",
		})
	}
	return int64(size)
}

func (r ruleReader) cpus() float64 {
	given := r.rule.Get("cpus")
	if given == nil {
		return 0
	}
	cpus := given.Value().Number()
	if math.IsNaN(cpus) || cpus < MinCPUs || cpus > math.MaxInt16 {
		r.problems.Addf(given.Pos, "'cpus' must be from %v to %d", MinCPUs, math.MaxInt16)
	}
	return cpus
}

// whole reads a whole number of at least least. The message for any other value ends with expected.
func (r ruleReader) whole(key string, least float64, expected string) *int {
	given := r.rule.Get(key)
	if given == nil {
		return nil
	}
	n := given.Value().Number()
	if n < least || n > math.MaxInt16 || n != math.Trunc(n) {
		r.problems.Addf(given.Pos, "'%s' must be a whole number %s", key, expected)
	}
	return new(int(n))
}

func (r ruleReader) queueTimeout() time.Duration {
	given := r.rule.Get("queue-timeout-minutes")
	if given == nil {
		return 0
	}
	minutes := given.Value().Number()
	if math.IsNaN(minutes) || minutes <= 0 {
		r.problems.Addf(given.Pos, "'queue-timeout-minutes' must be above 0")
	}
	return time.Duration(min(minutes, math.MaxInt16) * float64(time.Minute))
}
