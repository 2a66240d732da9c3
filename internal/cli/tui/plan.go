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
	fmt.Fprintf(&out, "%d planned, %d skipped, %d deferred\n", counts[report.Planned], counts[report.Skipped], counts[report.Deferred])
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
		var notes []string
		switch job := n.job; {
		case job == nil:
		case job.State != report.Planned:
			notes = append(notes, string(job.State)+": "+job.Reason)
		default:
			notes = append(notes, strings.TrimSpace("on "+job.Group+" "+strings.Join(job.RunsOn, ", ")))
			if job.Container != nil {
				notes = append(notes, "in "+*job.Container)
			}
		}
		if len(n.needs) > 0 && (i == 0 || parent.children[i-1].id != n.id) {
			notes = append(notes, "needs "+strings.Join(n.needs, ", "))
		}
		out.WriteString(s.line(indent+branch, n.label, notes...) + "\n")
		s.drawBranches(out, n, indent+below)
	}
}

// Mermaid draws a plan as a flowchart, with a box around each matrix and each call.
func Mermaid(p *report.Plan) string {
	m := mermaid{}
	m.WriteString("flowchart LR\n")
	for _, w := range p.Workflows {
		if w.Reason == "" {
			m.node(planTree(p, w), "  ")
		}
	}
	m.WriteString("  classDef skipped opacity:0.5\n  classDef deferred stroke-dasharray:4\n")
	return m.String()
}

type mermaid struct {
	strings.Builder
	count int
}

// node writes n and returns its name in the chart.
func (m *mermaid) node(n *planNode, indent string) string {
	m.count++
	name := fmt.Sprintf("n%d", m.count)
	label := mermaidText(n.label)
	if n.job != nil {
		class := ""
		if n.job.State != report.Planned {
			class = ":::" + string(n.job.State)
		}
		fmt.Fprintf(m, "%s%s[\"%s\"]%s\n", indent, name, label, class)
		return name
	}
	fmt.Fprintf(m, "%ssubgraph %s[\"%s\"]\n", indent, name, label)
	names := map[string]string{}
	jobs := groupLegs(n)
	for _, job := range jobs {
		names[strings.ToLower(job.id)] = m.node(job, indent+"  ")
	}
	for _, job := range jobs {
		for _, need := range job.needs {
			fmt.Fprintf(m, "%s  %s --> %s\n", indent, names[strings.ToLower(need)], names[strings.ToLower(job.id)])
		}
	}
	fmt.Fprintf(m, "%send\n", indent)
	return name
}

// groupLegs gathers the legs of each matrix under one node, at which its edges end.
func groupLegs(parent *planNode) []*planNode {
	if parent.key == legsKey {
		var legs []*planNode
		for _, leg := range parent.children {
			legs = append(legs, &planNode{label: leg.label, job: leg.job, children: leg.children})
		}
		return legs
	}
	var jobs []*planNode
	for _, n := range parent.children {
		last := len(jobs) - 1
		if last < 0 || jobs[last].id != n.id {
			jobs = append(jobs, n)
			continue
		}
		if jobs[last].key != legsKey {
			jobs[last] = &planNode{id: n.id, key: legsKey, label: n.id, needs: n.needs, children: []*planNode{jobs[last]}}
		}
		jobs[last].children = append(jobs[last].children, n)
	}
	return jobs
}

// legsKey marks a node made by groupLegs; no job has such a key.
const legsKey = "[]"

func mermaidText(text string) string {
	var out strings.Builder
	for _, r := range logs.OneLine(text) {
		if strings.ContainsRune("\"#&<>`%\\$", r) {
			fmt.Fprintf(&out, "#%d;", r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
