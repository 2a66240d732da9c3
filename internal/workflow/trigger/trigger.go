// Package trigger decides whether an event starts a workflow.
package trigger

import (
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"fmt"
	"slices"
	"strings"
)

// maxChangedFiles is how many files GitHub's path filters look at.
const maxChangedFiles = 3000

// Event is something that happened to a repository.
type Event struct {
	Name    string
	Payload expr.Value
	// Ref is the full name of the branch or tag that was pushed.
	Ref string
	// ChangedFiles is called only for a workflow with a path filter.
	// It reports false when the changes are not known, and the event then passes the filter.
	ChangedFiles func() ([]string, bool)
}

// Match reports whether the event passes the trigger's filters, and if not, why.
func Match(on *workflow.Event, event Event) (reason string, ok bool) {
	reason = refusal(on, event)
	if reason == "" {
		reason = pathRefusal(on.Config, event)
	}
	return reason, reason == ""
}

// refusal says which filter, other than a path filter, the event does not pass. It returns "" if the event passes them all.
func refusal(on *workflow.Event, event Event) string {
	config := on.Config
	payload := event.Payload
	types := ActivityTypes(on)
	action := payload.At("action").String()
	if types != nil && !slices.Contains(types, action) {
		return fmt.Sprintf("activity type '%s' is not one of %s", action, strings.Join(types, ", "))
	}

	switch event.Name {
	case "push":
		return pushRefusal(config, event.Ref)
	case "pull_request", "pull_request_target":
		return nameRefusal(config, "branches", "base branch", payload.At("pull_request", "base", "ref").String())
	case "merge_group":
		base := strings.TrimPrefix(payload.At("merge_group", "base_ref").String(), "refs/heads/")
		return nameRefusal(config, "branches", "base branch", base)
	case "workflow_run":
		name := payload.At("workflow_run", "name").String()
		workflows := config.Get("workflows").Texts()
		if workflows != nil && !slices.Contains(workflows, name) && !compileFilter(workflows).matches(name) {
			return fmt.Sprintf("workflow '%s' is not one of %s", name, strings.Join(workflows, ", "))
		}
		return nameRefusal(config, "branches", "branch", payload.At("workflow_run", "head_branch").String())
	}
	return ""
}

// ActivityTypes lists the values of the payload's `action` that a trigger accepts. Nil accepts all.
func ActivityTypes(on *workflow.Event) []string {
	types := on.Config.Get("types").Texts()
	switch {
	case types == nil && (on.Name == "pull_request" || on.Name == "pull_request_target"):
		return []string{"opened", "synchronize", "reopened"}
	case on.Name == "push" || on.Name == "workflow_dispatch":
		return nil // These events have no activity, and GitHub ignores the key.
	}
	return types
}

func hasFilter(config *schema.Node, key string) bool {
	return config.Get(key).List() != nil || config.Get(key+"-ignore").List() != nil
}

func pushRefusal(config *schema.Node, ref string) string {
	key := "branches"
	other := "tags"
	what := "branch"
	name := strings.TrimPrefix(ref, "refs/heads/")
	if tag, isTag := strings.CutPrefix(ref, "refs/tags/"); isTag {
		key = "tags"
		other = "branches"
		what = "tag"
		name = tag
	}
	if !hasFilter(config, key) && hasFilter(config, other) {
		return fmt.Sprintf("it runs for %s only, and '%s' is a %s", other, name, what)
	}
	return nameRefusal(config, key, what, name)
}

func nameRefusal(config *schema.Node, key, what, name string) string {
	if wanted := config.Get(key).Texts(); wanted != nil && !compileFilter(wanted).matches(name) {
		return fmt.Sprintf("%s '%s' does not match %s: %s", what, name, key, strings.Join(wanted, ", "))
	}
	if compileFilter(config.Get(key + "-ignore").Texts()).matches(name) {
		return fmt.Sprintf("%s '%s' matches %s-ignore", what, name, key)
	}
	return ""
}

func pathRefusal(config *schema.Node, event Event) string {
	isBranchPush := event.Name == "push" && !strings.HasPrefix(event.Ref, "refs/tags/")
	applies := isBranchPush || strings.HasPrefix(event.Name, "pull_request")
	if !applies || !hasFilter(config, "paths") {
		return ""
	}
	files, known := event.ChangedFiles()
	if !known {
		return ""
	}

	files = files[:min(len(files), maxChangedFiles)]
	wanted := compileFilter(config.Get("paths").Texts())
	ignored := compileFilter(config.Get("paths-ignore").Texts())
	switch {
	case wanted != nil && !slices.ContainsFunc(files, wanted.matches):
		return "no changed file matches its paths"
	case wanted == nil && !slices.ContainsFunc(files, func(file string) bool { return !ignored.matches(file) }):
		return "no changed file lies outside its paths-ignore"
	}
	return ""
}
