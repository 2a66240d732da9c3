package diagnose

import (
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/result"
	"cmp"
	"slices"
	"strings"
)

var (
	countsLine = pattern(`^(?:\d+ (?:error|warning|notice)s?(?:,? and |, )?)+$`)
	countOf    = pattern(`(\d+) (error|warning|notice)`)
	statusLine = pattern(`(?m)^Status\s+(\w+)`)
	// runnersStep is a step that GitHub's runner adds to a job, and inFile what follows a job's name in an annotation of a file.
	runnersStep = pattern(`^(?:Set up (?:job|runner)|Complete (?:job|runner)|Initialize containers|Stop containers)$`)
	inFile      = pattern(`: \S+#L\d+$`)
)

// annotation is one of a page: a job's or a step's name, and the message under it.
type annotation struct {
	heading, text string
	severity      result.Severity
}

// ReadPage reads the annotations of a run's or a job's page, as copied from a browser. It returns nil for any other text.
func ReadPage(text string) []*Record {
	var lines []string
	for l := range strings.Lines(strings.ReplaceAll(text, "\r", "\n")) {
		l = strings.TrimSpace(strings.ReplaceAll(l, "\u00a0", " "))
		if l != "" && l != "Show more" && l != "Show less" {
			lines = append(lines, l)
		}
	}
	if len(lines) > 0 && countsLine().MatchString(lines[0]) { // the copy began just below the heading
		lines = slices.Insert(lines, 0, "Annotations")
	}
	start := slices.Index(lines, "Annotations")
	if start < 0 || start+2 >= len(lines) || !countsLine().MatchString(lines[start+1]) {
		return nil
	}
	// The errors come first, then the warnings.
	var severities []result.Severity
	for _, m := range countOf().FindAllStringSubmatch(lines[start+1], -1) {
		severities = append(severities, slices.Repeat([]result.Severity{result.Severity(m[2])}, min(atoi(m[1]), len(lines)))...)
	}
	annotations := split(lines[start+2:], len(severities))
	for i := range annotations {
		annotations[i].severity = severities[i]
	}
	header := strings.Join(lines[:start], "\n")
	ofRun := strings.Contains(header, "Triggered via") || strings.Contains(header, "Total duration")
	if !ofRun && (slices.ContainsFunc(annotations, func(a annotation) bool {
		return runnersStep().MatchString(a.heading)
	}) || isBackwards(annotations)) {
		return recordOfSteps(annotations)
	}
	return recordsOfJobs(annotations, append(statusLine().FindStringSubmatch(header), "", "")[1])
}

// isBackwards reports whether a hook's echoes come before its error, as they do on a job's page.
func isBackwards(annotations []annotation) bool {
	return len(annotations) > 1 && strings.HasPrefix(annotations[0].text, "Executing the custom container") && runnerExit().MatchString(annotations[1].text)
}

// split finds up to count annotations. A browser either puts a line with "|" around each, or nothing between them.
func split(lines []string, count int) (all []annotation) {
	barred := lines[0] == "|"
	paired := len(lines) == 2*count
	if end := slices.Index(lines, "Artifacts"); end == 2*count && !barred {
		lines = lines[:end]
		paired = true
	}
	stems := map[string]bool{}
	for i, l := range lines {
		heading := len(all) == 0
		switch {
		case barred && l == "|":
			continue
		case barred:
			heading = lines[i-1] == "|"
		case paired:
			heading = i%2 == 0
		case !heading && all[len(all)-1].text != "" && i+1 < len(lines):
			heading = stems[stemOf(inFile().ReplaceAllString(l, ""))] || looksLikeName(l) && (isKnown(lines[i+1]) || len(lines)-i <= 2*(count-len(all)))
		}
		if heading && len(all) == count {
			break
		} else if heading {
			all = append(all, annotation{heading: inFile().ReplaceAllString(l, "")})
			stems[stemOf(all[len(all)-1].heading)] = true
		} else if last := &all[len(all)-1]; len(last.text) < 4*logline.MaxLength {
			last.text = strings.TrimPrefix(last.text+"\n"+l, "\n")
		}
	}
	return all
}

func isKnown(text string) bool {
	return isRunnersError([]byte(text)) || recognise(text) != nil || rank.Read(text).Cues.Any(rank.Exception|rank.Crash) || oldNodeWarning().MatchString(text)
}

func looksLikeName(text string) bool {
	return inFile().MatchString(text) || len(text) < 300 && !strings.HasSuffix(text, ".") && !isKnown(text)
}

func recordsOfJobs(annotations []annotation, status string) (records []*Record) {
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
