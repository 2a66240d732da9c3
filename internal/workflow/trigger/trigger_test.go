package trigger

import (
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"testing"
	"time"
)

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		patterns []string
		name     string
		want     bool
	}{
		{[]string{"feature/*"}, "feature/a", true},
		{[]string{"feature/*"}, "feature/a/b", false},
		{[]string{"feature/**"}, "feature/a/b", true},
		{[]string{"**.js"}, "src/a.js", true},
		{[]string{"**/README.md"}, "README.md", true},
		{[]string{"docs/**/*.md"}, "docs/a.md", true},
		{[]string{"**/README.md"}, "NOTREADME.md", false},
		{[]string{"*.jsx?"}, "a.js", true},
		{[]string{"*.jsx?"}, "a.jsxx", false},
		{[]string{"v[12].[0-9]+"}, "v1.20", true},
		{[]string{"v[12].[0-9]+"}, "v1x20", false},
		{[]string{`c\+\+`}, "c++", true},
		{[]string{"café?"}, "caf", true},
		{[]string{"*.md", "!README.md"}, "README.md", false},
		{[]string{"*.md", "!README.md", "README*"}, "README.md", true},
	} {
		if got := compileFilter(c.patterns).matches(c.name); got != c.want {
			t.Errorf("%q against %q: %t", c.patterns, c.name, got)
		}
	}
}

func TestMatch(t *testing.T) {
	const pull = `{"action":"labeled","pull_request":{"base":{"ref":"main"}}}`
	for _, c := range []struct {
		on, ref, payload string
		want             bool
	}{
		{"push: {branches: main}", "refs/tags/main", "{}", false},
		{"push: {branches-ignore: main}", "refs/heads/dev", "{}", true},
		{"push: {paths: none}", "refs/tags/v1", "{}", true},
		{"push: {paths-ignore: 'docs/**'}", "refs/heads/main", "{}", true},
		{"push: {paths-ignore: ['docs/**', '*.go']}", "refs/heads/main", "{}", false},
		{"pull_request: ", "", pull, false},
		{"pull_request: {types: labeled, branches: 'ma*'}", "", pull, true},
		{"pull_request: {types: labeled, branches: dev}", "", pull, false},
		{"workflow_run: {workflows: [C++]}", "", `{"workflow_run":{"name":"C++"}}`, true},
		{"workflow_run: {workflows: [CI]}", "", `{"workflow_run":{"name":"Docs"}}`, false},
	} {
		w, err := workflow.Loader{Limits: workflow.DefaultLimits()}.Load("w.yml", "on: {"+c.on+"}\njobs: {a: {runs-on: x}}")
		if err != nil {
			t.Fatal(err)
		}
		payload, err := expr.ParseJSON(c.payload)
		if err != nil {
			t.Fatal(err)
		}

		changed := func() ([]string, bool) { return []string{"docs/a.md", "a.go"}, true }
		event := Event{Name: w.Events[0].Name, Payload: payload, Ref: c.ref, ChangedFiles: changed}
		if reason, got := Match(w.Events[0], event); got != c.want {
			t.Errorf("%s: %t (%s)", c.on, got, reason)
		}
	}
}

func TestSchedule(t *testing.T) {
	for _, c := range []struct{ spec, zone, after, want string }{
		{"0 */4 * * *", "", "2026-01-01T04:00:00Z", "2026-01-01T08:00:00Z"},
		{"0 9 * JAN MON-FRI", "Asia/Kolkata", "2026-01-02T04:00:00Z", "2026-01-05T09:00:00+05:30"},
		{"0 0 * * 7", "", "2026-01-01T00:00:00Z", "2026-01-04T00:00:00Z"},
		{"0 0 * * 6-7", "", "2026-01-03T00:00:00Z", "2026-01-04T00:00:00Z"},
		// 02:30 does not exist on 8 March, and 01:30 comes twice on 1 November.
		{"30 2 * * *", "America/New_York", "2026-03-07T12:00:00Z", "2026-03-08T03:00:00-04:00"},
		{"30 1 * * *", "America/New_York", "2026-10-31T12:00:00Z", "2026-11-01T01:30:00-04:00"},
		{"30 1 * * *", "America/New_York", "2026-11-01T01:10:00-05:00", "2026-11-02T01:30:00-05:00"},
	} {
		schedule, err := ParseSchedule(c.spec, c.zone)
		if err != nil {
			t.Fatal(err)
		}
		after, err := time.Parse(time.RFC3339, c.after)
		if err != nil {
			t.Fatal(err)
		}
		if got := schedule.Next(after).Format(time.RFC3339); got != c.want {
			t.Errorf("%q in %q after %s: %s, want %s", c.spec, c.zone, c.after, got, c.want)
		}
	}
	for _, bad := range [][2]string{{"@daily", ""}, {"* * * *", ""}, {"0 0 * * 8", ""}, {"0 0 * * *", "Mars/Olympus"}} {
		if _, err := ParseSchedule(bad[0], bad[1]); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}
