package event_test

import (
	"baton/internal/source/event"
	"baton/internal/source/git"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/trigger"
	"slices"
	"strings"
	"testing"
)

// fire completes an event with a checkout of the branch "topic" and a given payload, and shows it to a workflow.
func fire(t *testing.T, local event.Local, on, given string) (trigger.Event, *expr.Object) {
	t.Helper()
	text := "{on: " + on + ", jobs: {a: {runs-on: x, steps: [{run: echo}]}}}"
	w, err := workflow.Loader{Limits: workflow.DefaultLimits()}.Load("ci.yml", text)
	if err != nil {
		t.Fatal(err)
	}
	if given != "" {
		payload, err := expr.ParseJSON(given)
		if err != nil {
			t.Fatal(err)
		}
		local.Given = payload.Object()
	}
	local.Repository = &git.Repository{
		Name:          "acme/app",
		Ref:           "refs/heads/topic",
		DefaultBranch: "main",
		Head:          git.Commit{ID: "c0ffee", Message: "Add a thing\n\nIt was missing."},
		Before:        git.NoCommit,
		User:          "ada",
	}
	fired := local.For(t.Context(), w.Event(local.Name))
	return fired, local.Context(fired, w, 1, 1)
}

type facts = map[string]string

func TestTheGithubContextFollowsFromTheEvent(t *testing.T) {
	for name, c := range map[string]struct {
		local     event.Local
		on, given string
		want      facts
	}{
		"a push is of the current branch": {
			local: event.Local{Name: "push"},
			on:    "push",
			want: facts{
				"ref":           "refs/heads/topic",
				"sha":           "c0ffee",
				"actor":         "ada",
				"head_ref":      "",
				"event.created": "true",
				"repositoryUrl": "git://github.com/acme/app.git",
			},
		},
		"a given payload is laid over the derived one": {
			local: event.Local{Name: "push"},
			on:    "push",
			given: `{"ref": "refs/tags/v1", "after": "beef", "repository": {"id": 7}}`,
			want: facts{
				"ref_name":              "v1",
				"ref_type":              "tag",
				"sha":                   "beef",
				"repository_id":         "7",
				"event.repository.name": "app",
			},
		},
		"flags win over a given payload": {
			local: event.Local{Name: "push", Ref: "release", Actor: "bob"},
			on:    "push",
			given: `{"ref": "refs/tags/v1", "sender": {"login": "eve"}}`,
			want:  facts{"ref": "refs/heads/release", "event.ref": "refs/heads/release", "actor": "bob"},
		},
		"a delivered payload is left alone": {
			local: event.Local{Name: "push", Delivered: true},
			on:    "push",
			given: `{"after": "beef"}`,
			want:  facts{"ref": "refs/heads/topic", "sha": "c0ffee", "event.repository.name": ""},
		},
		"a pull request runs on its merge ref": {
			local: event.Local{Name: "pull_request"},
			on:    "{pull_request: {types: [labeled, opened]}}",
			given: `{"number": 12}`,
			want: facts{
				"ref":                      "refs/pull/12/merge",
				"head_ref":                 "topic",
				"base_ref":                 "main",
				"event.action":             "opened",
				"event.pull_request.title": "Add a thing",
			},
		},
		"pull_request_target runs on the base": {
			local: event.Local{Name: "pull_request_target"},
			on:    "{pull_request_target: {types: [labeled, closed]}}",
			given: `{"pull_request": {"base": {"ref": "stable"}}}`,
			want:  facts{"ref": "refs/heads/stable", "event.action": "labeled"},
		},
		"a schedule is the workflow's first": {
			local: event.Local{Name: "schedule"},
			on:    "{schedule: [{cron: '0 1 * * *'}, {cron: '0 2 * * *'}]}",
			want:  facts{"event.schedule": "0 1 * * *"},
		},
		"an Enterprise Server has its APIs under its own name": {
			local: event.Local{Name: "push", Server: "https://ghes.test"},
			on:    "push",
			want:  facts{"api_url": "https://ghes.test/api/v3", "graphql_url": "https://ghes.test/api/graphql"},
		},
		"Gitea has no GraphQL": {
			local: event.Local{Name: "push", Server: "http://gitea.test", API: "http://gitea.test/api/v1"},
			on:    "push",
			want: facts{
				"api_url":       "http://gitea.test/api/v1",
				"graphql_url":   "",
				"repositoryUrl": "git://gitea.test/acme/app.git",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, github := fire(t, c.local, c.on, c.given)
			for path, want := range c.want {
				if got := github.Value().At(strings.Split(path, ".")...).String(); got != want {
					t.Errorf("github.%s is %q, want %q", path, got, want)
				}
			}
		})
	}
}

func TestChangedFilesComeFromAPayloadThatListsThem(t *testing.T) {
	const given = `{"commits": [{"added": ["a"], "removed": ["b"]}], "head_commit": {"modified": ["c"]}}`
	fired, _ := fire(t, event.Local{Name: "push"}, "push", given)
	if files, known := fired.ChangedFiles(); !known || !slices.Equal(files, []string{"a", "b", "c"}) {
		t.Errorf("the files are %q, known: %t", files, known)
	}

	fired, _ = fire(t, event.Local{Name: "push"}, "push", "")
	if files, known := fired.ChangedFiles(); known {
		t.Errorf("a folder outside any repository is said to have changed %q", files)
	}
}

func TestShowInputsMakesTextOfInputsAndLeavesThePayloadAlone(t *testing.T) {
	fired, github := fire(t, event.Local{Name: "workflow_dispatch"}, "workflow_dispatch", "")
	event.ShowInputs(github, expr.NewObject().Set("dry", expr.Bool(true)))
	if dry := github.Value().At("event", "inputs", "dry"); dry.Kind() != expr.KindString || dry.String() != "true" {
		t.Errorf("the input is %v", dry)
	}
	if fired.Payload.At("inputs").Truthy() {
		t.Error("the event's own payload has changed")
	}
}
