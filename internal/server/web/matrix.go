package web

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"maps"
	"slices"
	"strings"
)

const maxColumns = 16

// grid shows the legs of one job by their values.
type grid struct {
	name, rowKeys, columnKeys string
	rows, columns             []string
	cells                     map[[2]string][]*report.Job
}

func gridsOf(jobs []report.Job) (grids []grid) {
	var paths []string
	families := map[string][]*report.Job{}
	for i, job := range jobs {
		if path := report.PathOf(job.Key); job.Matrix != nil {
			if families[path] == nil {
				paths = append(paths, path)
			}
			families[path] = append(families[path], &jobs[i])
		}
	}
	for _, path := range paths {
		if len(families[path]) > 1 {
			grids = append(grids, gridOf(path, families[path]))
		}
	}
	return grids
}

// gridOf leaves out the keys that do not vary. Those with the shortest values head the columns, as far as they fit.
func gridOf(name string, legs []*report.Job) grid {
	values := make([]map[string]string, len(legs))
	distinct := map[string]map[string]bool{}
	longest := map[string]int{}
	for i, leg := range legs {
		values[i] = diagnose.Flatten(leg.Matrix)
		for key := range values[i] {
			distinct[key] = map[string]bool{}
		}
	}
	for key := range distinct {
		for _, v := range values {
			distinct[key][v[key]] = true
			longest[key] = max(longest[key], len(v[key]))
		}
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(distinct)), func(key string) bool { return len(distinct[key]) < 2 })
	slices.SortStableFunc(keys, func(a, b string) int { return longest[a] - longest[b] })
	var across, down []string
	columns := 1
	for i, key := range keys {
		if wider := columns * len(distinct[key]); wider <= maxColumns && 2*i < max(len(keys)-1, 1) {
			across = append(across, key)
			columns = wider
		} else {
			down = append(down, key)
		}
	}
	g := grid{
		name:       name,
		rowKeys:    strings.Join(down, ", "),
		columnKeys: strings.Join(across, ", "),
		cells:      map[[2]string][]*report.Job{},
	}
	for i, leg := range legs {
		cell := [2]string{heading(&g.rows, down, values[i]), heading(&g.columns, across, values[i])}
		g.cells[cell] = append(g.cells[cell], leg)
	}
	return g
}

// heading returns a leg's row or column, and adds it to the known ones.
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
