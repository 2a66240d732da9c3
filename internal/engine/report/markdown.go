package report

import (
	"fmt"
	"strings"
	"unicode"
)

// What a finding shows of long lists. With these, a comment stays within GitHub's 65,536 characters.
const (
	shownJobs  = 10
	shownTests = 10
	maxComment = 60_000
)

// Headline says how many causes there are, or why there are none.
func (e Explanation) Headline() string {
	switch {
	case !e.Recognised:
		return "Nothing in it is recognisable as a failure"
	case len(e.Findings) == 0:
		return "No job failed"
	case e.Errors > len(e.Findings):
		return count(e.Errors, "error") + ", " + count(len(e.Findings), "finding")
	}
	return count(len(e.Findings), "finding")
}

// count writes a number with its noun, as in "1 error" and "2 errors".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Label returns the finding's cause, followed by "(likely)" if the cause was inferred.
func (f Finding) Label() string {
	if f.Confidence == Likely {
		return string(f.Cause) + " (likely)"
	}
	return string(f.Cause)
}

// code makes any text a code span, in which nothing is markup, a link or a mention.
func code(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	}), " ")
	fence := fenceFor(text, "`")
	if len(fence) > 1 || text == "" {
		text = " " + text + " "
	}
	return fence + text + fence
}

// fenceFor returns a run of backticks that the text does not hold, and that is at least as long as shortest.
func fenceFor(text, shortest string) string {
	fence := shortest
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence
}

// prose escapes what Markdown or GitHub would act on. A word joiner keeps mentions, references and bare URLs from becoming links.
func prose(text string) string {
	const joiner = "&#8288;"
	var out strings.Builder
	for _, r := range strings.ReplaceAll(text, "www.", "www\u2060.") {
		switch {
		case unicode.IsControl(r):
			out.WriteByte(' ')
		case r == '@' || r == '#' || r == ':' && strings.Contains(text, "://"):
			out.WriteString(`\` + string(r) + joiner)
		case strings.ContainsRune("\\`*_[]<>&|~!$", r):
			out.WriteString(`\` + string(r))
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// someOf lists the first names as code spans, and counts the rest.
func someOf(names []string) string {
	var shown []string
	for _, name := range names[:min(len(names), shownJobs)] {
		shown = append(shown, code(name))
	}
	if len(names) > shownJobs {
		shown = append(shown, fmt.Sprintf("and %d more", len(names)-shownJobs))
	}
	return strings.Join(shown, ", ")
}

// Markdown formats the explanation for a step summary or a comment.
func (e Explanation) Markdown() string {
	sections := []string{"## " + e.Headline() + "\n"}
	for _, f := range e.Findings {
		sections = append(sections, f.markdown())
	}
	if len(e.Notices) > 0 {
		sections = append(sections, "\n### Notices\n\n")
	}
	for _, n := range e.Notices {
		sections = append(sections, n.markdown())
	}

	var out strings.Builder
	for _, section := range sections {
		if out.Len()+len(section) > maxComment {
			return out.String() + "\nThere is more than fits here.\n"
		}
		out.WriteString(section)
	}
	return out.String()
}

func (n Notice) markdown() string {
	if len(n.Jobs) == 0 {
		return "- " + prose(n.Summary) + "\n"
	}
	return "- " + prose(n.Summary) + " (" + someOf(n.Jobs) + ")\n"
}

func (f Finding) markdown() string {
	var out strings.Builder
	fmt.Fprintf(&out, "\n### %s: %s\n\n", f.Label(), prose(f.Summary))
	item := func(label, text string) {
		if text != "" {
			fmt.Fprintf(&out, "- **%s:** %s\n", label, text)
		}
	}

	item("Jobs", someOf(f.Jobs))
	item("Only", prose(f.Legs))
	if f.Location != "" {
		item("At", code(f.Location))
	}
	for _, test := range f.Tests[:min(len(f.Tests), shownTests)] {
		item("Test", strings.TrimSpace(code(test.Name)+" "+prose(test.Detail())))
	}
	if more := f.TestCount - min(len(f.Tests), shownTests); more > 0 {
		item("Tests", fmt.Sprint("and ", more, " more"))
	}
	item("Failed as a result", someOf(f.Consequences))
	item("Changed since the last pass", prose(strings.Join(f.ChangeLines(), "; ")))
	item("History", prose(strings.Join(f.History.Lines(), "; ")))
	item("Advice", prose(f.Advice))

	if len(f.Evidence) > 0 {
		lines := strings.Join(f.Evidence, "\n")
		fence := fenceFor(lines, "```")
		fmt.Fprintf(&out, "\n%stext\n%s\n%s\n", fence, lines, fence)
	}
	return out.String()
}
