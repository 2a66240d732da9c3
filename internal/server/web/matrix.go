package web

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"maps"
	"slices"
	"strings"
)

const maxColumns = 16

// grid shows the legs of one job in a table, by their matrix values.
type grid struct {
	name string
	// rowKeys and columnKeys list the matrix keys whose values head the rows and the columns.
	rowKeys, columnKeys string
	rows, columns       []string
	cells               map[cell][]*report.Job
}

// cell is a place in a grid.
type cell struct{ row, column string }

// gridsOf returns a grid for each job that has several legs.
func gridsOf(jobs []report.Job) []grid {
	var paths []string
	legs := map[string][]*report.Job{}
	for i, job := range jobs {
		if job.Matrix == nil {
			continue
		}
		path := report.PathOf(job.Key)
		if legs[path] == nil {
			paths = append(paths, path)
		}
		legs[path] = append(legs[path], &jobs[i])
	}

	var grids []grid
	for _, path := range paths {
		if len(legs[path]) > 1 {
			grids = append(grids, gridOf(path, legs[path]))
		}
	}
	return grids
}

func gridOf(name string, legs []*report.Job) grid {
	values := make([]map[string]string, len(legs))
	for i, leg := range legs {
		values[i] = diagnose.Flatten(leg.Matrix)
	}
	down, across := splitKeys(values)

	g := grid{
		name:       name,
		rowKeys:    strings.Join(down, ", "),
		columnKeys: strings.Join(across, ", "),
		cells:      map[cell][]*report.Job{},
	}
	for i, leg := range legs {
		place := cell{row: heading(&g.rows, down, values[i]), column: heading(&g.columns, across, values[i])}
		g.cells[place] = append(g.cells[place], leg)
	}
	return g
}

// splitKeys chooses the matrix keys for the rows and for the columns, given the values of each leg.
// It leaves out the keys that do not vary. Those with the shortest values head the columns, as far as they fit.
func splitKeys(values []map[string]string) (down, across []string) {
	distinct := map[string]map[string]bool{}
	for _, ofLeg := range values {
		for key := range ofLeg {
			distinct[key] = map[string]bool{}
		}
	}
	longest := map[string]int{}
	for key := range distinct {
		for _, ofLeg := range values {
			distinct[key][ofLeg[key]] = true
			longest[key] = max(longest[key], len(ofLeg[key]))
		}
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(distinct)), func(key string) bool { return len(distinct[key]) < 2 })
	slices.SortStableFunc(keys, func(a, b string) int { return longest[a] - longest[b] })

	columns := 1
	for i, key := range keys {
		wider := columns * len(distinct[key])
		inFirstHalf := 2*i < max(len(keys)-1, 1)
		if inFirstHalf && wider <= maxColumns {
			across = append(across, key)
			columns = wider
		} else {
			down = append(down, key)
		}
	}
	return down, across
}

// heading returns the heading of a leg's row or column, and adds it to the known ones if it is new.
func heading(known *[]string, keys []string, values map[string]string) string {
	var parts []string
	for _, key := range keys {
		parts = append(parts, values[key])
	}
	text := strings.Join(parts, ", ")
	if !slices.Contains(*known, text) {
		*known = append(*known, text)
	}
	return text
}
