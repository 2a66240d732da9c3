package diagnose

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/workflow/expr"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Positional starts the key of a matrix value whose real key is not known. The value's position follows it.
const Positional = "#"

// maxSeparatingKeys bounds the matrix keys that are tried, alone and in pairs, to set a finding's legs apart.
const maxSeparatingKeys = 20

// values matches the part of a leg's name in brackets, which GitHub may have cut short.
var values = pattern.Lazy(` ?\(((?:[^()]|\([^()]*\))*)(?:\)|$)`)

// stemOf returns what the names of a matrix's legs have in common.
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

// familyOf returns a key that is the same for all the legs of one job.
func familyOf(job report.Job) string {
	return job.Workflow + " " + job.ID + " " + report.PathOf(job.Key)
}

// familiesOf returns the positions of the legs of each job, by familyOf.
func familiesOf(jobs []report.Job) map[string][]int {
	families := map[string][]int{}
	for i, job := range jobs {
		family := familyOf(job)
		families[family] = append(families[family], i)
	}
	return families
}

// separate finds the fewest matrix values that set a finding's jobs apart from the legs that passed or failed otherwise.
// Own holds the positions of the finding's jobs.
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
	if len(others) == 0 {
		return
	}

	for _, choice := range keyChoices(finding.Common) {
		alike := func(matrix map[string]string) bool {
			return !slices.ContainsFunc(choice, func(key string) bool { return matrix[key] != finding.Common[key] })
		}
		if slices.ContainsFunc(others, alike) {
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

// keyChoices lists the sets of keys to try, the smallest first: each key alone, each pair, and then all of them.
func keyChoices(common map[string]string) [][]string {
	keys := slices.Sorted(maps.Keys(common))
	keys = keys[:min(len(keys), maxSeparatingKeys)]

	var choices [][]string
	for _, key := range keys {
		choices = append(choices, []string{key})
	}
	for i, key := range keys {
		for _, other := range keys[i+1:] {
			choices = append(choices, []string{key, other})
		}
	}
	return append(choices, keys)
}

// Flatten returns a matrix's values as text. It names the members of an object as key.member.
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
