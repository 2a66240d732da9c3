// Package matching matches what jobs ask for with what runners offer, and says why a job waits.
package matching

import (
	"cmp"
	"slices"
	"strings"
)

// Share is the part of a runner that jobs take. Memory is in bytes. Its JSON is stable.
type Share struct {
	Slots  int   `json:"slots"`
	Memory int64 `json:"memory,omitempty"`
	GPUs   int   `json:"gpus,omitempty"`
	TPUs   int   `json:"tpus,omitempty"`
}

// Plus returns the sum of two shares.
func (s Share) Plus(other Share) Share {
	return Share{
		Slots:  s.Slots + other.Slots,
		Memory: s.Memory + other.Memory,
		GPUs:   s.GPUs + other.GPUs,
		TPUs:   s.TPUs + other.TPUs,
	}
}

// Offer is what a runner has. Its JSON is stable.
type Offer struct {
	OS     string   `json:"os"`
	Labels []string `json:"labels"`
	Group  string   `json:"group"`
	// Share is what all its jobs may take together. A Memory of 0 means that the amount is not known.
	Share
	// JobMemory and JobGPUs are what a job gets that asks for none. It gets no more memory than that either.
	JobMemory int64 `json:"job_memory,omitempty"`
	JobGPUs   int   `json:"job_gpus,omitempty"`
}

// Demand is what a job asks for. Jobs with equal demands are interchangeable in the queue.
type Demand struct {
	Repository int64 `json:"repository"`
	// Labels are as Normalize leaves them, and Group is in lower case.
	Labels []string `json:"labels"`
	Group  string   `json:"group,omitempty"`
	Memory int64    `json:"memory,omitempty"`
	// Uncapped refuses a runner that would give it less memory than that.
	Uncapped bool `json:"uncapped,omitempty"`
	GPUs     *int `json:"gpus,omitempty"`
	TPUs     int  `json:"tpus,omitempty"`
	Priority int  `json:"priority,omitempty"`
	// Avoid holds the runners to use only when no other is free, and Exclude those never to use.
	Avoid   []int64 `json:"avoid,omitempty"`
	Exclude []int64 `json:"exclude,omitempty"`
}

// Normalize returns labels in lower case, sorted, and each once.
func Normalize(labels []string) []string {
	normal := make([]string, len(labels))
	for i, label := range labels {
		normal[i] = strings.ToLower(strings.TrimSpace(label))
	}
	slices.Sort(normal)
	return slices.Compact(normal)
}

// Candidate is a runner as a job sees it: what it offers, and how much of that is in use.
type Candidate struct {
	ID int64
	Offer
	Used Share
	// Obstacle is why it takes no jobs, such as "offline", or "".
	Obstacle string
}

// Matches reports whether a runner has the job's labels and group.
func (d Demand) Matches(o Offer) bool {
	lacks := func(label string) bool { return !slices.Contains(o.Labels, label) }
	return (d.Group == "" || strings.EqualFold(d.Group, o.Group)) && !slices.ContainsFunc(d.Labels, lacks)
}

// ShareOf returns what the job would take of a runner.
func (d Demand) ShareOf(o Offer) Share {
	share := Share{Slots: 1, Memory: cmp.Or(d.Memory, o.JobMemory), GPUs: o.JobGPUs, TPUs: d.TPUs}
	if o.JobMemory != 0 {
		share.Memory = min(share.Memory, o.JobMemory)
	}
	if d.GPUs != nil {
		share.GPUs = *d.GPUs
	}
	return share
}

// Suits reports whether the runner could take the job if it had no other.
func (d Demand) Suits(r Candidate) bool {
	if !d.Matches(r.Offer) || slices.Contains(d.Exclude, r.ID) {
		return false
	}
	share := d.ShareOf(r.Offer)
	if d.Uncapped && share.Memory != d.Memory {
		return false
	}
	return r.holds(share)
}

// HasRoom reports whether a runner that suits the job can take it beside those that it has.
func (d Demand) HasRoom(r Candidate) bool { return r.holds(r.Used.Plus(d.ShareOf(r.Offer))) }

func (o Offer) holds(s Share) bool {
	return s.Slots <= o.Slots && (o.Memory == 0 || s.Memory <= o.Memory) && s.GPUs <= o.GPUs && s.TPUs <= o.TPUs
}

// Prefer orders two runners that have room. First comes one on which the job has not failed, then one that
// wastes fewer accelerators on it, and then the one that is less busy.
func (d Demand) Prefer(a, b Candidate) int {
	return cmp.Or(
		cmp.Compare(slices.Index(d.Avoid, a.ID), slices.Index(d.Avoid, b.ID)),
		cmp.Compare(a.GPUs+a.TPUs, b.GPUs+b.TPUs),
		cmp.Compare(a.Used.Slots, b.Used.Slots),
		cmp.Compare(a.ID, b.ID),
	)
}
