package cli

import (
	"baton/internal/engine/report"
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/storage/artifact"
	"baton/internal/storage/cache"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestMistakesInUsageAreNamed(t *testing.T) {
	for _, name := range []string{"BATON_TOKEN", "BATON_TOKEN_FILE", "BATON_DATABASE", "ACTIONS_RUNNER_CONTAINER_HOOKS"} {
		t.Setenv(name, "")
	}
	t.Setenv("BATON_HOME", t.TempDir())
	for line, want := range map[string]string{
		"runs list":                            "add --local",
		"logs 1":                               "add --local",
		"flaky":                                "or --local",
		"runs cancel 1 --local":                "only for a server's runs",
		"runs view --local":                    "expected: baton runs view RUN",
		"runs view --local last":               "named by its id",
		"artifacts list --repo models":         "the form OWNER/NAME",
		"artifacts list --repo=":               "the form OWNER/NAME",
		"workflow enable acme/models":          "expected: baton workflow enable OWNER/NAME WORKFLOW",
		"run --list":                           "'baton plan' lists",
		"run --parallel 0":                     "at least 1",
		"run --cpus NaN":                       "--cpus must be",
		"run --matrix python":                  "expected KEY:VALUE",
		"runner --slots 2 --ephemeral":         "has one slot",
		"runner --executor docker":             "--image go together",
		"runner --namespace ci":                "is for --executor kubernetes",
		"runner --health-interval 1ms":         "at least 10ms",
		"migrate --database postgres://a:b@db": "PGPASSWORD",
	} {
		root := rootCommand("test")
		root.SetArgs(strings.Fields(line))
		if err := root.Execute(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("baton %s: got %v, want %q", line, err, want)
		}
	}
}

func TestAnAgeMayBeInDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"12h": 12 * time.Hour, "1.5d": 36 * time.Hour, "0d": 0} {
		var a age
		if err := a.Set(text); err != nil || time.Duration(a) != want {
			t.Errorf("%s gives %v, %v", text, time.Duration(a), err)
		}
	}
	for _, text := range []string{"-1d", "1e30d", "d", "3"} {
		if err := new(age).Set(text); err == nil {
			t.Errorf("%s is accepted", text)
		}
	}
}

func TestADownloadKeepsToTheNewestRunThatHasOneOfTheNames(t *testing.T) {
	all := []artifact.Artifact{
		{RunNumber: 3, Name: "logs"},
		{RunNumber: 2, Name: "docs"},
		{RunNumber: 2, Name: "wheel-a"},
		{RunNumber: 1, Name: "wheel-b"},
	}
	for names, want := range map[string]string{
		"":             "3:logs",
		"wheel-* docs": "2:docs 2:wheel-a",
		"wheel-b":      "1:wheel-b",
		"logs docs":    "the run has no artifact 'docs'",
	} {
		chosen, err := chooseArtifacts(all, strings.Fields(names), "")
		var got []string
		for _, a := range chosen {
			got = append(got, fmt.Sprint(a.RunNumber, ":", a.Name))
		}
		if err != nil {
			got = strings.Split(err.Error(), ";")[:1]
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q gives %q", names, got)
		}
	}
}

func TestACachesKeyWinsOverAnIDThatReadsTheSame(t *testing.T) {
	entries := []cache.Entry{{ID: 1, Key: "pip"}, {ID: 2, Key: "1"}}
	for _, name := range []string{"1", "2"} {
		if got := entriesCalled(entries, name); len(got) != 1 || got[0].ID != 2 {
			t.Errorf("%s gives %+v", name, got)
		}
	}
}

// brokenLink is a source whose first reading of a log breaks off halfway.
type brokenLink struct {
	// The other methods are never called.
	runSource
	offsets []int64
}

func (b *brokenLink) readLog(_ context.Context, _ report.Job, _ int, offset int64, _ func([]byte)) (int64, error) {
	b.offsets = append(b.offsets, offset)
	if offset == 0 {
		return 50, &restclient.Error{Message: "the connection broke", Passing: true}
	}
	return 100, nil
}

func TestAFollowedLogGoesOnWhereItBrokeOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &brokenLink{}
		printer := logPrinter{source: source, offsets: map[logKey]int64{}}
		job := report.Job{History: []report.Try{{LogSize: 100}}}
		ended := query.Followed{Run: query.Run{Run: store.Run{Status: store.Completed}, Jobs: []report.Job{job}}}
		_, err := follow(t.Context(), source, ended, func(run query.Run, changed []report.Job) error {
			return printer.catchUp(t.Context(), run, changed, true)
		})
		if err != nil || !slices.Equal(source.offsets, []int64{0, 50}) {
			t.Errorf("it read from %v, and ended with %v", source.offsets, err)
		}
	})
}
