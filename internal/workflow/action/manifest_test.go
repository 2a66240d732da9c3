package action_test

import (
	"baton/internal/workflow/action"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
)

func TestMistakesInAManifestHaveAPosition(t *testing.T) {
	for text, want := range map[string]string{
		"name: a":                  "action.yml:1:1: Required property is missing: runs",
		"runs: {using: node24}":    "action.yml:1:7: Required property is missing: main",
		"runs: {using: docker}":    "action.yml:1:7: Required property is missing: image",
		"runs: {using: composite}": "action.yml:1:7: Required property is missing: steps",
		"runs: {using: dokcer}":    "action.yml:1:15: 'using: dokcer' is not supported; did you mean 'docker'",

		"runs: {using: composite, steps: [run: a]}":                 "Required property is missing: shell",
		"runs: {using: docker, image: a, args: ['${{ secrets }}']}": "Unrecognized named-value: 'secrets'",
	} {
		if _, err := action.Parse("action.yml", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestAStageRunsAlwaysUnlessItHasACondition(t *testing.T) {
	m, err := action.Parse("action.yml", "runs: {using: Node24, pre: a.js, main: b.js, post: c.js, post-if: env.SAVE}")
	if err != nil {
		t.Fatal(err)
	}
	if m.Using != "node24" || m.Entry != [...]string{"a.js", "b.js", "c.js"} {
		t.Errorf("it uses %s with the scripts %q", m.Using, m.Entry)
	}
	// Unlike a step's condition, a stage's gets no implicit success().
	for stage, want := range map[action.Stage]string{action.Pre: "always()", action.Post: "env.SAVE"} {
		if got := m.Condition[stage].Expr.String(); got != want {
			t.Errorf("the condition of stage %d is %s, want %s", stage, got, want)
		}
	}
}

func TestOnlyADockerActionAcceptsUndeclaredArguments(t *testing.T) {
	for using, want := range map[string]bool{action.Docker: true, "node24": false} {
		m := action.Manifest{Using: using, Inputs: []action.Input{{Name: "Token"}}}
		if m.Accepts("args") != want || !m.Accepts("TOKEN") || m.Accepts("other") {
			t.Errorf("an action that uses %s accepts the wrong inputs", using)
		}
	}
}

func TestLoadPrefersAManifestToADockerfile(t *testing.T) {
	folder := fstest.MapFS{}
	if _, err := action.Load(folder, "a"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty folder gives %v", err)
	}

	// Each file joins those before it, and takes their place.
	for _, file := range []struct{ name, text, want string }{
		{name: "Dockerfile", text: "FROM scratch", want: action.Docker},
		{name: "action.yaml", text: "runs: {using: node20, main: a.js}", want: "node20"},
		{name: "action.yml", text: "runs: {using: node24, main: a.js}", want: "node24"},
	} {
		folder[file.name] = &fstest.MapFile{Data: []byte(file.text)}
		m, err := action.Load(folder, "a")
		if err != nil {
			t.Fatal(err)
		}
		if m.Using != file.want {
			t.Errorf("with %s it uses %s, want %s", file.name, m.Using, file.want)
		}
	}
}
