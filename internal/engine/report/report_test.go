package report_test

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestHeadline(t *testing.T) {
	one := make([]report.Finding, 1)
	for want, explanation := range map[string]report.Explanation{
		"Nothing in it is recognisable as a failure": {},

		"No job failed":       {Recognised: true},
		"1 finding":           {Recognised: true, Findings: one, Errors: 1},
		"2 findings":          {Recognised: true, Findings: make([]report.Finding, 2)},
		"3 errors, 1 finding": {Recognised: true, Findings: one, Errors: 3},
	} {
		if got := explanation.Headline(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTextFromAJobIsNeverMarkup(t *testing.T) {
	markdown := report.Explanation{
		Recognised: true,
		Findings: []report.Finding{{
			Cause:      result.CauseCode,
			Confidence: report.Likely,
			Summary:    "ask @team <b>",
			Jobs:       []string{"a`b"},
			Evidence:   []string{"```"},
		}},
		Notices: []report.Notice{{Summary: "alone"}, {Summary: "old", Jobs: []string{"lint"}}},
	}.Markdown()

	for _, want := range []string{
		`### code (likely): ask \@&#8288;team \<b\>`,
		"- **Jobs:** `` a`b ``",
		"````text\n```\n````",
		"- alone\n- old (`lint`)\n",
	} {
		if !strings.Contains(markdown, want) {
			t.Errorf("%q is not in:\n%s", want, markdown)
		}
	}
}

func TestMarkdownFitsInAComment(t *testing.T) {
	const githubLimit = 65536
	findings := slices.Repeat([]report.Finding{{Summary: strings.Repeat("x", 1000)}}, 100)
	markdown := report.Explanation{Recognised: true, Findings: findings}.Markdown()
	if len(markdown) > githubLimit || !strings.HasSuffix(markdown, "There is more than fits here.\n") {
		t.Errorf("it has %d bytes, or does not say that it was cut", len(markdown))
	}
}

func TestAJobsOutcomeIsFlatInItsJSON(t *testing.T) {
	got, err := json.Marshal(report.Job{ID: "a", Job: result.Job{Conclusion: result.Success}})
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"id":"a","key":"","name":"","workflow":"","title":"",` +
		`"conclusion":"success","steps":null,"cause":null,"attempts":0}`
	if string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestPathOfDropsTheIndexOfEachLeg(t *testing.T) {
	if got := report.PathOf("test[1]/build[12]"); got != "test/build" {
		t.Errorf("got %q", got)
	}
}
