package forge_test

import (
	"baton/internal/forge"
	"baton/internal/workflow/expr"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestBackoffDoublesUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for failures, want := range map[int]time.Duration{2: time.Second, 3: 2 * time.Second, 100: 5 * time.Minute} {
			if got := time.Until(forge.Backoff(errors.New("down"), failures)); got != want {
				t.Errorf("after %d failures it waits %s, want %s", failures, got, want)
			}
		}
	})
}

func TestARateLimitGivesATimeAndNoStatus(t *testing.T) {
	reset := time.Now().Add(time.Hour)
	limited := fmt.Errorf("publish: %w", &forge.Error{Status: http.StatusForbidden, RetryAt: reset})
	if !forge.Backoff(limited, 1).Equal(reset) || forge.StatusOf(limited) != 0 {
		t.Errorf("it waits until %s, and has the status %d", forge.Backoff(limited, 1), forge.StatusOf(limited))
	}
	refused := fmt.Errorf("publish: %w", &forge.Error{Status: http.StatusForbidden})
	if got := forge.StatusOf(refused); got != http.StatusForbidden {
		t.Errorf("a plain refusal has the status %d", got)
	}
}

func TestOnlyAnObjectIsAPayload(t *testing.T) {
	for body, valid := range map[string]bool{"{}": true, "[]": false, "payload=%7B%7D": false} {
		if _, err := forge.ParsePayload("push", []byte(body)); (err == nil) != valid {
			t.Errorf("%s gives %v", body, err)
		}
	}
}

func TestPullsSinceStopsAtAnOlderPullOrAnError(t *testing.T) {
	// Page N has one pull request, which changed N hours ago. Page 5 fails.
	now := time.Now()
	errDown := errors.New("down")
	read := func(page int) ([]expr.Value, bool, error) {
		if page == 5 {
			return nil, false, errDown
		}
		updated := now.Add(-time.Duration(page) * time.Hour).Format(time.RFC3339)
		return []expr.Value{expr.NewObject().SetString("updated_at", updated).Value()}, true, nil
	}

	if pulls, err := pullsSince(now.Add(-150*time.Minute), read); len(pulls) != 2 || err != nil {
		t.Errorf("the recent ones are %d, with %v", len(pulls), err)
	}
	if pulls, err := pullsSince(time.Time{}, read); len(pulls) != 4 || !errors.Is(err, errDown) {
		t.Errorf("all of them are %d, with %v", len(pulls), err)
	}
}

// pullsSince collects what forge.PullsSince passes on.
func pullsSince(since time.Time, read forge.PullsPage) (all []expr.Value, err error) {
	err = forge.PullsSince(since, read, func(pulls []expr.Value) error {
		all = append(all, pulls...)
		return nil
	})
	return all, err
}

func TestALargePushLosesItsFilesAndThenItsLaterCommits(t *testing.T) {
	for _, test := range []struct{ commits, files, message, wantCommits, wantFiles int }{
		{commits: 200, files: 10, message: 100, wantCommits: 200, wantFiles: 10},
		{commits: 200, files: 500, message: 100, wantCommits: 200, wantFiles: 0},
		{commits: 2048, files: 10, message: 3000, wantCommits: 100, wantFiles: 0},
	} {
		files := strings.Repeat(`"some/file.go",`, test.files-1) + `"last.go"`
		commit := fmt.Sprintf(`{"message":%q,"added":[%s]}`, strings.Repeat("m", test.message), files)
		body := `{"commits":[` + strings.Repeat(commit+",", test.commits-1) + commit + `],"after":"abc"}`
		payload, err := forge.ParsePayload("push", []byte(body))
		if err != nil {
			t.Fatalf("%+v is refused: %v", test, err)
		}
		text, _ := payload.MarshalJSON()
		commits := strings.Count(string(text), `"message"`)
		if kept := strings.Count(string(text), `.go"`) / commits; commits != test.wantCommits || kept != test.wantFiles {
			t.Errorf("%+v keeps %d commits of %d files", test, commits, kept)
		}
	}
}
