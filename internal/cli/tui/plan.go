package tui

import (
	"baton/internal/base/logs"
	"baton/internal/engine/report"
	"fmt"
	"strings"
)

// planNode is a job, a call or a workflow, with what lies inside it.
type planNode struct {
	id, key, label string
	needs          []string
	job            *report.PlannedJob
	children       []*planNode
}

// planTree arranges a workflow's jobs under the calls that they are part of.
func planTree(p *report.Plan, w report.PlannedWorkflow) *planNode {
	root := &planNode{label: w.Title}
	for i, job := range p.Jobs {
		if job.Workflow != w.Path {
			continue
		}
		parent := root
		outerName := ""
		for _, caller := range job.Callers {
			if n := len(parent.children); n == 0 || parent.children[n-1].key != caller.Key {
				parent.children = append(parent.children, &planNode{
					id:    caller.ID,
					key:   caller.Key,
					label: strings.TrimPrefix(caller.Name, outerName),
					needs: caller.Needs,
				})
			}
			parent = parent.children[len(parent.children)-1]
			outerName = caller.Name + " / "
		}
		parent.children = append(parent.children, &planNode{
			id:    job.ID,
			key:   job.Key,
			label: strings.TrimPrefix(job.Name, outerName),
			needs: job.Needs,
			job:   &p.Jobs[i],
		})
	}
	return root
}

// Plan draws each workflow as a tree of its jobs and calls.
func (s Style) Plan(p *report.Plan) string {
	var out strings.Builder
	counts := map[report.State]int{}
	for _, job := range p.Jobs {
		counts[job.State]++
	}
	for _, w := range p.Workflows {
		out.WriteString(s.bold(logs.OneLine(w.Title)))
		if w.Title != w.Path {
			out.WriteString("  " + s.faint(logs.OneLine(w.Path)))
		}
		out.WriteString("\n")
		if w.Reason != "" {
			out.WriteString("  not triggered: " + logs.OneLine(w.Reason) + "\n")
		}
		for _, tick := range w.Schedule {
			out.WriteString(s.faint("next at "+tick) + "\n")
		}
		s.drawBranches(&out, planTree(p, w), "")
		out.WriteString("\n")
	}
	fmt.Fprintf(&out, "%d planned, %d skipped, %d deferred\n",
		counts[report.Planned], counts[report.Skipped], counts[report.Deferred])
	return out.String()
}

func (s Style) drawBranches(out *strings.Builder, parent *planNode, indent string) {
	for i, n := range parent.children {
		branch := "├─"
		below := "│  "
		if i == len(parent.children)-1 {
			branch = "└─"
			below = "   "
		}
		notes := planNotes(n.job)
		isFirstLeg := i == 0 || parent.children[i-1].id != n.id
		if len(n.needs) > 0 && isFirstLeg {
			notes = append(notes, "needs "+strings.Join(n.needs, ", "))
		}
		out.WriteString(s.line(indent+branch, n.label, notes...) + "\n")
		s.drawBranches(out, n, indent+below)
	}
}

// planNotes says where a job would run, or why it would not. A call has no job, and so no notes.
func planNotes(job *report.PlannedJob) []string {
	if job == nil {
		return nil
	}
	if job.State != report.Planned {
		return []string{string(job.State) + ": " + job.Reason}
	}
	notes := []string{strings.TrimSpace("on " + job.Group + " " + strings.Join(job.RunsOn, ", "))}
	if job.Container != nil {
		notes = append(notes, "in "+*job.Container)
	}
	return notes
}
