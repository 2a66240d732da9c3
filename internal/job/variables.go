package job

import (
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// Variables is the job's environment, with what steps have added through GITHUB_ENV and GITHUB_PATH.
type Variables struct {
	Env *expr.Object
	// Path holds the folders to put before the others in PATH, newest first.
	Path []string
	// changes is set only in a background step's copy. It holds what the step has added, for the wait that publishes it.
	changes *Variables
}

func newVariables() *Variables { return &Variables{Env: newEnv()} }

// newEnv returns an empty environment, which ignores case where the system does. Steps run on Windows only if Baton does.
func newEnv() *expr.Object {
	if runtime.GOOS == "windows" {
		return expr.NewObject()
	}
	return expr.NewCaseSensitiveObject()
}

// storedVariables is the JSON form of Variables. Env is a list of names with their values, because
// an expr.Object that is read from JSON ignores case, and would merge http_proxy with HTTP_PROXY.
type storedVariables struct {
	Env  [][2]string `json:"env,omitempty"`
	Path []string    `json:"path,omitempty"`
}

// MarshalJSON keeps the order and the case of the names.
func (v *Variables) MarshalJSON() ([]byte, error) {
	stored := storedVariables{Path: v.Path}
	for name, value := range v.Env.All() {
		stored.Env = append(stored.Env, [2]string{name, value.String()})
	}
	return json.Marshal(stored)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (v *Variables) UnmarshalJSON(data []byte) error {
	var stored storedVariables
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	*v = Variables{Env: newEnv(), Path: stored.Path}
	for _, entry := range stored.Env {
		v.Env.SetString(entry[0], entry[1])
	}
	return nil
}

// fork returns a private copy for a background step.
func (v *Variables) fork() *Variables {
	return &Variables{Env: v.Env.Clone(), Path: slices.Clone(v.Path), changes: newVariables()}
}

// publish applies what a background step has added to its copy.
func (v *Variables) publish(fork *Variables) {
	v.Env.Merge(fork.changes.Env)
	for _, folder := range slices.Backward(fork.changes.Path) {
		v.addPath(folder)
	}
}

func (v *Variables) set(name, value string) {
	v.Env.SetString(name, value)
	if v.changes != nil {
		v.changes.set(name, value)
	}
}

// addPathFromStep is like addPath, within the limit on what steps may add.
func (v *Variables) addPathFromStep(folder string) error {
	if len(v.Path) >= maxPathFolders {
		return fmt.Errorf("a job may add %d folders to PATH", maxPathFolders)
	}
	v.addPath(folder)
	return nil
}

// addPath puts a folder first, or moves it there.
func (v *Variables) addPath(folder string) {
	others := slices.DeleteFunc(v.Path, func(other string) bool { return other == folder })
	v.Path = slices.Insert(others, 0, folder)
	if v.changes != nil {
		v.changes.addPath(folder)
	}
}

// evalInto evaluates a mapping of strings, and sets its members on target.
func evalInto(target *expr.Object, mapping *schema.Node, scope expr.Scope) error {
	evaluated, err := mapping.Eval(scope)
	if err != nil {
		return err
	}
	for name, value := range evaluated.Entries() {
		target.SetString(name.Text(), value.Text())
	}
	return nil
}

// evaluateJobEnv sets the workflow's `env`, and then the job's, on the variables of the job's scope.
func evaluateJobEnv(spec *Spec, scope *stage) error {
	if err := evalInto(scope.vars.Env, spec.Workflow.Env, scope); err != nil {
		return err
	}
	return evalInto(scope.vars.Env, spec.Job.Env, scope)
}

// isTrue reports whether a variable or an input turns something on.
func isTrue(v expr.Value) bool { return strings.EqualFold(v.String(), "true") || v.String() == "1" }
