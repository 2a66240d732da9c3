package diagnose

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/workflow/expr"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Positional starts the key of a matrix value whose own is not known.
const Positional = "#"

// values is the part of a leg's name in brackets, which GitHub may have cut short.
var values = pattern(` ?\(((?:[^()]|\([^()]*\))*)(?:\)|$)`)

// stemOf is what the names of a matrix's legs have in common.
func stemOf(name string) string { return values().ReplaceAllString(name, "") }

// matrixOf reads a leg's values back from its name.
func matrixOf(name string) *expr.Object {
	matrix := expr.NewObject()
	position := 0
	for _, m := range values().FindAllStringSubmatch(name, -1) {
		for item := range strings.SplitSeq(m[1], ", ") {
			position++
			if key, value, keyed := strings.Cut(item, "="); keyed && expr.IsName(key) {
				matrix.SetString(key, value)
			} else {
				matrix.SetString(fmt.Sprint(Positional, position), item)
			}
		}
	}
	return matrix
}

// Values lists matrix values for people, each once.
func Values(matrix map[string]string) string {
	var items []string
	for _, key := range slices.Sorted(maps.Keys(matrix)) {
		item := key + "=" + matrix[key]
		if strings.HasPrefix(key, Positional) {
			item = matrix[key]
		}
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return strings.Join(items, ", ")
}

func familyOf(job report.Job) string {
	return job.Workflow + " " + job.ID + " " + report.PathOf(job.Key)
}

// separate finds the fewest values that a finding's jobs share, and no leg does that passed or failed otherwise.
func separate(finding *report.Finding, own []int, jobs []report.Job, families map[string][]int) {
	family := families[familyOf(jobs[own[0]])]
	if len(own) < 2 || slices.ContainsFunc(own, func(i int) bool { return !slices.Contains(family, i) }) {
		return
	}
	var others, undecided []map[string]string
	for _, i := range family {
		switch job := jobs[i]; {
		case slices.Contains(own, i):
		case job.Conclusion == result.Success || job.Fault != nil && job.Fault.Cause != result.CauseCancelled:
			others = append(others, Flatten(job.Matrix))
		default:
			undecided = append(undecided, Flatten(job.Matrix))
		}
	}
	keys := slices.Sorted(maps.Keys(finding.Common))
	keys = keys[:min(len(keys), 20)]
	var choices [][]string
	for _, key := range keys {
		choices = append(choices, []string{key})
	}
	for i, key := range keys {
		for _, other := range keys[i+1:] {
			choices = append(choices, []string{key, other})
		}
	}
	for _, choice := range append(choices, keys) {
		alike := func(matrix map[string]string) bool {
			return !slices.ContainsFunc(choice, func(key string) bool { return matrix[key] != finding.Common[key] })
		}
		if len(others) == 0 || slices.ContainsFunc(others, alike) {
			continue
		}
		finding.Separating = map[string]string{}
		for _, key := range choice {
			finding.Separating[key] = finding.Common[key]
		}
		count := fmt.Sprint("all ", len(own))
		if len(own) == 2 {
			count = "both"
		}
		if slices.ContainsFunc(undecided, alike) {
			count += " finished"
		}
		finding.Legs = count + " legs with " + Values(finding.Separating)
		return
	}
}

// Flatten names the members of an object in a matrix as key.member.
func Flatten(matrix *expr.Object) map[string]string {
	if matrix == nil {
		return nil
	}
	flat := map[string]string{}
	for key, value := range matrix.All() {
		if value.IsScalar() {
			flat[key] = value.String()
		}
		for member, inner := range Flatten(value.Object()) {
			flat[key+"."+member] = inner
		}
	}
	return flat
}
