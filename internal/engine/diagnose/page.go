package diagnose

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/result"
	"cmp"
	"slices"
	"strings"
)

var (
	// countsLine matches the line below the heading "Annotations", such as "3 errors and 1 warning".
	countsLine = pattern.Lazy(`^(?:\d+ (?:error|warning|notice)s?(?:,? and |, )?)+$`)
	countOf    = pattern.Lazy(`(\d+) (error|warning|notice)`)
	statusLine = pattern.Lazy(`(?m)^Status\s+(\w+)`)
	// runnersStep matches the name of a step that GitHub's runner adds to a job.
	runnersStep = pattern.Lazy(`^(?:Set up (?:job|runner)|Complete (?:job|runner)|Initialize containers|Stop containers)$`)
	// inFile matches what follows a job's name in an annotation of a file, such as ": src/a.py#L3".
	inFile = pattern.Lazy(`: \S+#L\d+$`)
)

// maxNameLength is the length from which a line is taken for a message, and not for the name of a job or a step.
const maxNameLength = 300

// annotation is one entry on a page: a job's or a step's name, and the message under it.
type annotation struct {
	heading, text string
	severity      result.Severity
}

// ReadPage reads the annotations of a run's or a job's page, as copied from a browser. It returns nil for any other text.
func ReadPage(text string) []*Record {
	lines := pageLines(text)
	start := slices.Index(lines, "Annotations")
	if start < 0 || start+2 >= len(lines) || !countsLine().MatchString(lines[start+1]) {
		return nil
	}

	severities := severitiesIn(lines[start+1], len(lines))
	annotations := split(lines[start+2:], len(severities))
	for i := range annotations {
		annotations[i].severity = severities[i]
	}

	header := strings.Join(lines[:start], "\n")
	if isJobsPage(header, annotations) {
		return recordOfSteps(annotations)
	}
	status := ""
	if m := statusLine().FindStringSubmatch(header); m != nil {
		status = m[1]
	}
	return recordsOfJobs(annotations, status)
}

// pageLines returns the lines of a page without the blank ones and the buttons.
func pageLines(text string) []string {
	var lines []string
	for l := range strings.Lines(strings.ReplaceAll(text, "\r", "\n")) {
		l = strings.TrimSpace(strings.ReplaceAll(l, "\u00a0", " "))
		if l != "" && l != "Show more" && l != "Show less" {
			lines = append(lines, l)
		}
	}
	if len(lines) > 0 && countsLine().MatchString(lines[0]) { // The copy began just below the heading.
		lines = slices.Insert(lines, 0, "Annotations")
	}
	return lines
}

// severitiesIn returns the severity of each annotation that a line counts, and at most limit of each kind.
// A page lists its annotations in that order: the errors first, and then the warnings.
func severitiesIn(counts string, limit int) []result.Severity {
	var severities []result.Severity
	for _, m := range countOf().FindAllStringSubmatch(counts, -1) {
		for range min(atoi(m[1]), limit) {
			severities = append(severities, result.Severity(m[2]))
		}
	}
	return severities
}

// isJobsPage reports whether a page is that of one job, whose headings name steps, and not that of a run.
func isJobsPage(header string, annotations []annotation) bool {
	if strings.Contains(header, "Triggered via") || strings.Contains(header, "Total duration") {
		return false
	}
	namesRunnersStep := slices.ContainsFunc(annotations, func(a annotation) bool { return runnersStep().MatchString(a.heading) })
	return namesRunnersStep || isBackwards(annotations)
}

// isBackwards reports whether a hook's echoes come before its error, as they do on a job's page.
func isBackwards(annotations []annotation) bool {
	return len(annotations) > 1 &&
		strings.HasPrefix(annotations[0].text, "Executing the custom container") &&
		runnerExits.Matches(annotations[1].text)
}

// split finds up to count annotations. A browser either puts a line with "|" around each, or nothing between them.
func split(lines []string, count int) []annotation {
	barred := lines[0] == "|"
	// The lines are paired if each message has just one.
	paired := len(lines) == 2*count
	if end := slices.Index(lines, "Artifacts"); end == 2*count && !barred {
		lines = lines[:end]
		paired = true
	}

	var all []annotation
	stems := map[string]bool{}
	for i, l := range lines {
		isHeading := len(all) == 0
		switch {
		case barred && l == "|":
			continue
		case barred:
			isHeading = lines[i-1] == "|"
		case paired:
			isHeading = i%2 == 0
		case !isHeading && all[len(all)-1].text != "" && i+1 < len(lines):
			isKnownJob := stems[stemOf(withoutFile(l))]
			noLinesToSpare := len(lines)-i <= 2*(count-len(all))
			isHeading = isKnownJob || looksLikeName(l) && (noLinesToSpare || isKnownMessage(lines[i+1]))
		}

		if !isHeading {
			all[len(all)-1].addLine(l)
			continue
		}
		if len(all) == count {
			break
		}
		heading := withoutFile(l)
		all = append(all, annotation{heading: heading})
		stems[stemOf(heading)] = true
	}
	return all
}

func withoutFile(heading string) string { return inFile().ReplaceAllString(heading, "") }

func (a *annotation) addLine(line string) {
	if a.text == "" {
		a.text = line
	} else if len(a.text) < maxMessageLength {
		a.text += "\n" + line
	}
}

func isKnownMessage(text string) bool {
	return isRunnersError([]byte(text)) ||
		recognise(text) != nil ||
		rank.Read(text).Cues.Any(rank.Exception|rank.Crash) ||
		oldNodeWarnings.Matches(text)
}

func looksLikeName(text string) bool {
	return inFile().MatchString(text) || len(text) < maxNameLength && !strings.HasSuffix(text, ".") && !isKnownMessage(text)
}

// recordsOfJobs reads a run's page, on which each heading names a job. Status is the run's, if the page shows it.
func recordsOfJobs(annotations []annotation, status string) []*Record {
	var records []*Record
	byName := map[string]*Record{}
	for _, a := range annotations {
		if byName[a.heading] == nil {
			byName[a.heading] = &Record{Name: a.heading, Conclusion: result.Success}
			records = append(records, byName[a.heading])
		}
		if a.severity == result.Error && status != "Success" {
			byName[a.heading].Conclusion = ""
		}
		byName[a.heading].Annotate(a.severity, "", cmp.Or(a.text, a.heading))
	}
	return records
}

// recordOfSteps reads a job's page, which names steps and not the job, and has the newest message first.
func recordOfSteps(annotations []annotation) []*Record {
	r := &Record{Name: "this job"}
	for _, a := range slices.Backward(annotations) {
		r.Annotate(a.severity, a.heading, a.text)
	}
	return []*Record{r}
}
