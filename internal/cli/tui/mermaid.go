package tui

import (
	"baton/internal/base/logs"
	"baton/internal/engine/report"
	"fmt"
	"strings"
)

// Mermaid draws a plan as a flowchart, with a box around each matrix and each call.
func Mermaid(p *report.Plan) string {
	m := mermaid{}
	m.out.WriteString("flowchart LR\n")
	for _, w := range p.Workflows {
		if w.Reason == "" {
			m.node(planTree(p, w), "  ")
		}
	}
	m.out.WriteString("  classDef skipped opacity:0.5\n  classDef deferred stroke-dasharray:4\n")
	return m.out.String()
}

type mermaid struct {
	out strings.Builder
	// count is how many nodes have been written.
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
		fmt.Fprintf(&m.out, "%s%s[\"%s\"]%s\n", indent, name, label, class)
		return name
	}
	fmt.Fprintf(&m.out, "%ssubgraph %s[\"%s\"]\n", indent, name, label)
	names := map[string]string{}
	jobs := groupLegs(n)
	for _, job := range jobs {
		names[strings.ToLower(job.id)] = m.node(job, indent+"  ")
	}
	for _, job := range jobs {
		for _, need := range job.needs {
			fmt.Fprintf(&m.out, "%s  %s --> %s\n", indent, names[strings.ToLower(need)], names[strings.ToLower(job.id)])
		}
	}
	fmt.Fprintf(&m.out, "%send\n", indent)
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

// mermaidText writes the characters that Mermaid would act on as entities.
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
