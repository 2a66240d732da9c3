// Package graph lays out a run's jobs from left to right, with matrices and called workflows as boxes that hold more.
package graph

import (
	"baton/internal/engine/report"
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// Sizes, in pixels.
const (
	JobWidth  = 260
	JobHeight = 34

	padding   = 10
	gapBelow  = 8
	gapBeside = 44
	// maxRows is how many legs stand in one column.
	maxRows = 16
)

// Node is a job, a matrix, or one call of a workflow. The root is the run.
type Node struct {
	// Key is unique within the run, and ID is the last of its parts.
	Key, ID string
	// Jobs are all the jobs within the node. A node without children has one.
	Jobs     []*report.Job
	Children []*Node
	// Matrix says that its children are legs. Open says that they are laid out.
	Matrix, Open bool
	// X and Y are within its parent.
	X, Y, Width, Height int
	// Edges lead from one of its children to another that needs it.
	Edges []Edge

	byKey map[string]*Node
	// exit is where its column ends.
	exit int
}

// Edge stands for one job's need of another.
type Edge struct {
	From, To *Node
	// Lane is the height at which the edge runs above the columns that it passes, so that it does not seem to end there.
	// It is 0 for an edge between two columns that are next to each other.
	Lane int
}

// Path returns the edge as an SVG path.
func (e Edge) Path() string {
	// bend runs level up to x, and then curves from one height to another across the gap between two columns.
	bend := func(x, from, to int) string {
		middle := x + gapBeside/2
		return fmt.Sprintf("H%dC%d %d %d %d %d %d", x, middle, from, middle, to, x+gapBeside, to)
	}
	y := e.From.Y + JobHeight/2
	path := fmt.Sprintf("M%d %d", e.From.X+e.From.Width, y)
	if e.Lane > 0 {
		path += bend(e.From.exit, y, e.Lane)
		y = e.Lane
	}
	return path + bend(e.To.X-gapBeside, y, e.To.Y+JobHeight/2)
}

// Of returns the graph of some jobs. The function open says which groups show what they hold.
func Of(jobs []report.Job, open func(*Node) bool) *Node {
	root := &Node{Open: true}
	for i := range jobs {
		node := root
		for part := range strings.SplitSeq(jobs[i].Key, "/") {
			prefix := strings.TrimPrefix(node.Key+"/", "/")
			if id, _, isLeg := strings.Cut(part, "["); isLeg {
				node = node.child(prefix+id, id, &jobs[i])
				node.Matrix = true
			}
			node = node.child(prefix+part, part, &jobs[i])
		}
	}
	root.arrange(open)
	return root
}

// child adds a job to the child that has a key, and returns that child. It makes the child if there is none yet.
func (n *Node) child(key, id string, job *report.Job) *Node {
	if n.byKey == nil {
		n.byKey = map[string]*Node{}
	}
	if n.byKey[key] == nil {
		n.byKey[key] = &Node{Key: key, ID: id}
		n.Children = append(n.Children, n.byKey[key])
	}
	n.byKey[key].Jobs = append(n.byKey[key].Jobs, job)
	return n.byKey[key]
}

// arrange gives the node its size, and its children their places.
func (n *Node) arrange(open func(*Node) bool) {
	n.Width = JobWidth
	n.Height = JobHeight
	header := 0
	if n.Jobs != nil { // Only the root has none.
		n.Open = n.Children != nil && open(n)
		header = JobHeight - padding
	}
	if !n.Open {
		return
	}
	for _, child := range n.Children {
		child.arrange(open)
	}

	columns := slices.Collect(slices.Chunk(n.Children, rowsFor(len(n.Children))))
	gap := gapBelow
	if !n.Matrix {
		columns = n.layers(header + padding)
		gap = gapBeside
	}
	if slices.ContainsFunc(n.Edges, func(e Edge) bool { return e.Lane > 0 }) {
		header += padding + gapBelow
	}

	x := padding
	for _, column := range columns {
		y := header + padding
		width := 0
		for _, child := range column {
			child.X = x
			child.Y = y
			y += child.Height + gapBelow
			width = max(width, child.Width)
		}
		for _, child := range column {
			child.exit = x + width
		}
		n.Width = x + width + padding
		n.Height = max(n.Height, y-gapBelow+padding)
		x += width + gap
	}
}

// rowsFor returns how many legs stand in each column. It spreads them evenly, over at least two columns if they are many.
func rowsFor(legs int) int {
	if legs <= maxRows/2 {
		return legs
	}
	columns := max((legs+maxRows-1)/maxRows, 2)
	return (legs + columns - 1) / columns
}

// layers puts each child in a column after all those that it needs. It also makes the edges, except those that others imply.
func (n *Node) layers(lane int) [][]*Node {
	byPath := map[string]*Node{}
	for _, child := range n.Children {
		byPath[strings.ToLower(report.PathOf(child.Key))] = child
	}
	depth := map[*Node]int{}
	// Each child has a bit in the sets of ancestors. As maps, those of a long chain would take too much memory.
	bit := map[*Node]int{}
	ancestors := map[*Node]*big.Int{}
	var visit func(*Node)
	visit = func(child *Node) {
		if ancestors[child] != nil {
			return
		}
		bit[child] = len(bit)
		ancestors[child] = new(big.Int)
		var needed []*Node
		for _, path := range child.Jobs[0].Needs {
			if need := byPath[strings.ToLower(path)]; need != nil {
				visit(need)
				needed = append(needed, need)
				depth[child] = max(depth[child], depth[need]+1)
				ancestors[child].Or(ancestors[child], ancestors[need])
			}
		}
		for _, need := range needed {
			edge := Edge{From: need, To: child}
			if depth[child] > depth[need]+1 {
				edge.Lane = lane
			}
			if ancestors[child].Bit(bit[need]) == 0 {
				n.Edges = append(n.Edges, edge)
				ancestors[child].SetBit(ancestors[child], bit[need], 1)
			}
		}
	}

	var columns [][]*Node
	for _, child := range n.Children {
		visit(child)
		for len(columns) <= depth[child] {
			columns = append(columns, nil)
		}
		columns[depth[child]] = append(columns[depth[child]], child)
	}
	return columns
}

// CriticalPath returns the job that ended last, then the one of its needs that ended last, and so on.
func CriticalPath(jobs []report.Job) []*report.Job {
	// lastIn has the position of the job that ended last in each matrix and each call, by its path. The run's path is empty.
	lastIn := map[string]int{}
	endedLater := func(i, other int) bool {
		return cmp.Or(jobs[i].Ended.Compare(jobs[other].Ended), other-i) > 0
	}
	for i, job := range jobs {
		if job.Started.IsZero() || job.Ended.IsZero() {
			continue
		}
		within := strings.ToLower(report.PathOf(job.Key))
		for {
			if last, known := lastIn[within]; !known || endedLater(i, last) {
				lastIn[within] = i
			}
			if within == "" {
				break
			}
			within = within[:max(strings.LastIndexByte(within, '/'), 0)]
		}
	}

	var path []*report.Job
	for needs := []string{""}; ; {
		last := -1
		for _, need := range needs {
			if i, hasRun := lastIn[strings.ToLower(need)]; hasRun && (last < 0 || endedLater(i, last)) {
				last = i
			}
		}
		if last < 0 || slices.Contains(path, &jobs[last]) {
			return path
		}
		path = append(path, &jobs[last])
		needs = jobs[last].Needs
	}
}
