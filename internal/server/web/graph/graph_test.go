package graph_test

import (
	"baton/internal/engine/report"
	"baton/internal/server/web/graph"
	"baton/internal/testenv"
	"fmt"
	"image"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// draw returns the jobs of a workflow whose own jobs' keys start with prefix.
func draw(t *rapid.T, prefix string, inherited []string, depth int) (jobs []report.Job) {
	for i := range rapid.IntRange(1, 4).Draw(t, "jobs") {
		needs := inherited[:len(inherited):len(inherited)]
		for earlier := range i {
			if rapid.Bool().Draw(t, "needs") {
				needs = append(needs, fmt.Sprint(report.PathOf(prefix), "J", earlier))
			}
		}
		legs := rapid.SampledFrom([]int{0, 2, 17}[:depth+1]).Draw(t, "legs")
		isCall := depth > 0 && rapid.Bool().Draw(t, "call")
		for leg := range max(legs, 1) {
			key := fmt.Sprint(prefix, "j", i)
			if legs > 0 {
				key += fmt.Sprintf("[%d]", leg)
			}
			if isCall && legs < 17 {
				jobs = append(jobs, draw(t, key+"/", needs, depth-1)...)
			} else {
				jobs = append(jobs, report.Job{Key: key, Needs: needs})
			}
		}
	}
	return jobs
}

func TestNoBoxesOverlapAndEveryEdgeLeadsRight(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		jobs := draw(t, "", nil, 2)
		shown := 0
		box := func(n *graph.Node) image.Rectangle { return image.Rect(n.X, n.Y, n.X+n.Width, n.Y+n.Height) }
		var check func(*graph.Node)
		check = func(n *graph.Node) {
			if n.Children == nil {
				shown++
			}
			for i, child := range n.Children {
				check(child)
				if !box(child).In(image.Rect(0, 0, n.Width, n.Height)) {
					t.Fatalf("%s sticks out", child.Key)
				}
				for _, other := range n.Children[:i] {
					if box(child).Overlaps(box(other)) {
						t.Fatalf("%s overlaps %s", child.Key, other.Key)
					}
				}
			}
			for _, edge := range n.Edges {
				if box(edge.From).Max.X >= edge.To.X {
					t.Fatalf("%s is not before %s", edge.From.Key, edge.To.Key)
				}
			}
		}
		check(graph.Of(jobs, func(*graph.Node) bool { return true }))
		if shown != len(jobs) {
			t.Fatalf("%d of %d jobs are shown", shown, len(jobs))
		}
	})
}

func TestImpliedEdgesAndTheCriticalPath(t *testing.T) {
	job := func(key string, end int64, needs ...string) report.Job {
		j := report.Job{Key: key, Needs: needs}
		j.Started = time.Unix(end-1, 0)
		j.Ended = time.Unix(end, 0)
		return j
	}
	jobs := []report.Job{job("a", 1), job("ab", 8), job("call[0]/x", 3, "a"), job("call[1]/x", 5, "a"), job("z", 9, "a", "Call")}
	var got []string
	for _, edge := range graph.Of(jobs, func(*graph.Node) bool { return false }).Edges {
		got = append(got, edge.From.Key+">"+edge.To.Key)
	}
	for _, j := range graph.CriticalPath(jobs) {
		got = append(got, j.Key)
	}
	if fmt.Sprint(got) != "[a>call call>z z call[1]/x a]" {
		t.Error(got)
	}
}
