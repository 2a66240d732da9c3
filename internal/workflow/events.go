package workflow

import (
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Event is one trigger under `on`.
type Event struct {
	Name string
	Pos  schema.Pos
	// Config is what follows the name: filters such as `branches`, or a schedule's list.
	Config *schema.Node
	// Inputs are those of workflow_dispatch or workflow_call.
	Inputs []Input
}

// Input is a declared input of a workflow.
type Input struct {
	Name string
	Pos  schema.Pos
	// Type is string, boolean, number, choice or environment.
	Type     string
	Required bool
	Default  *schema.Node
	Options  []string
}

// Input returns the input with a name, ignoring case, or nil.
func (e *Event) Input(name string) *Input {
	if i := slices.IndexFunc(e.Inputs, func(in Input) bool { return strings.EqualFold(in.Name, name) }); i >= 0 {
		return &e.Inputs[i]
	}
	return nil
}

// InputNames lists the declared inputs.
func (e *Event) InputNames() []string {
	var names []string
	for _, input := range e.Inputs {
		names = append(names, input.Name)
	}
	return names
}

// Zero is the value of an input that has neither a value nor a default.
func (in *Input) Zero() expr.Value {
	switch in.Type {
	case "boolean":
		return expr.Bool(false)
	case "number":
		return expr.Number(0)
	}
	return expr.String("")
}

// Accept converts a value passed in a workflow call. Any scalar will do for a
// string, but nothing is converted to a boolean or a number.
func (in *Input) Accept(value *schema.Node) (expr.Value, *schema.Problem) {
	kind := in.Zero().Kind()
	if kind == expr.KindString {
		return expr.String(value.Text()), nil
	}
	if kind == value.Literal.Kind() {
		return value.Literal, nil
	}

	const advice = "text and null are not converted, so use a comparison or fromJSON()"
	return expr.Value{}, &schema.Problem{
		Pos:     value.Pos,
		Message: "Unexpected value '" + value.Text() + "'",
		Hint:    "input '" + in.Name + "' takes a " + in.Type + "; " + advice,
	}
}

func convertEvents(on *schema.Node) []*Event {
	var events []*Event
	for _, name := range on.List() {
		events = append(events, &Event{Name: name.Text(), Pos: name.Pos})
	}
	for name, config := range on.Entries() {
		event := &Event{Name: name.Text(), Pos: name.Pos, Config: config}
		for key, input := range config.Get("inputs").Entries() {
			event.Inputs = append(event.Inputs, Input{
				Name:     key.Text(),
				Pos:      key.Pos,
				Type:     cmp.Or(input.Get("type").Text(), "string"),
				Required: input.Get("required").True(),
				Default:  input.Get("default"),
				Options:  input.Get("options").Texts(),
			})
		}
		events = append(events, event)
	}
	return events
}

// EventNames lists the events that can trigger a workflow.
func EventNames() []string { return slices.Clone(strictOnType().OneOf) }

// ActivityTypes lists the values of a payload's `action` for which an event can trigger a workflow.
// It returns nil if any value can.
func ActivityTypes(event string) []string {
	config := strictOnType().Shapes[0].Fields[event]
	if config == nil || len(config.Shapes) == 0 {
		return nil
	}
	types := config.Shapes[0].Fields["types"]
	if types == nil {
		return nil
	}
	return slices.Clone(types.OneOf)
}

func workflowCallType() *schema.Type {
	text := schema.String()
	return schema.Struct(fields{
		"inputs": schema.MapOf(schema.Struct(fields{
			"description": text,
			"type":        schema.OneOf("string", "boolean", "number"),
			"required":    schema.Bool(),
			"default":     anyScalar().With(schema.Contexts(workflowContexts)),
		}, "type")),
		"secrets": schema.MapOf(schema.Struct(fields{"description": text, "required": schema.Bool()}).OrNull()),
		"outputs": schema.MapOf(schema.Struct(fields{
			"description": text,
			"value":       text.With(schema.Contexts(workflowContexts + " jobs")),
		}, "value")),
	}).OrNull()
}

// strictOnType knows every key and activity type under `on`. GitHub's editor
// checks them; its service does not.
var strictOnType = sync.OnceValue(func() *schema.Type {
	const (
		changes      = "created edited deleted"
		branches     = "branches branches-ignore"
		paths        = " paths paths-ignore"
		issueChanges = "opened edited closed reopened assigned unassigned labeled unlabeled locked unlocked" +
			" milestoned demilestoned"
		pullChanges = issueChanges + " synchronize converted_to_draft ready_for_review enqueued dequeued" +
			" review_requested review_request_removed auto_merge_enabled auto_merge_disabled stacked"
		issueOnlyChanges  = " deleted transferred pinned unpinned typed untyped field_added field_removed"
		discussionChanges = changes + " transferred pinned unpinned labeled unlabeled locked unlocked" +
			" category_changed answered unanswered"
	)
	event := func(types, filters string) *schema.Type {
		keys := fields{}
		if types != "" {
			keys["types"] = schema.OneOf(strings.Fields(types)...).OrList()
		}
		for filter := range strings.FieldsSeq(filters) {
			keys[filter] = schema.NonEmpty().OrList()
		}
		return schema.Struct(keys).OrNull()
	}
	events := fields{
		"branch_protection_rule":      event(changes, ""),
		"check_run":                   event("created completed rerequested requested_action", ""),
		"check_suite":                 event("completed", ""),
		"discussion":                  event(discussionChanges, ""),
		"discussion_comment":          event(changes, ""),
		"image_version":               event("created ready deleted", "names versions"),
		"issue_comment":               event(changes, ""),
		"issues":                      event(issueChanges+issueOnlyChanges, ""),
		"label":                       event(changes, ""),
		"merge_group":                 event("checks_requested", branches),
		"milestone":                   event(changes+" opened closed", ""),
		"project":                     event(changes+" closed reopened", ""),
		"project_card":                event(changes+" moved converted", ""),
		"project_column":              event("created updated moved deleted", ""),
		"pull_request":                event(pullChanges, branches+paths),
		"pull_request_comment":        event(changes, ""),
		"pull_request_review":         event("submitted edited dismissed", ""),
		"pull_request_review_comment": event(changes, ""),
		"pull_request_target":         event(pullChanges, branches+paths),
		"push":                        event("", branches+paths+" tags tags-ignore"),
		"registry_package":            event("published updated", ""),
		"release":                     event(changes+" published unpublished prereleased released", ""),
		"repository_dispatch":         event("", "types"),
		"watch":                       event("started", ""),
		"workflow_run":                event("requested completed in_progress", branches+" workflows"),
		"workflow_call":               workflowCallType(),
		"schedule": schema.ListOf(schema.Struct(fields{
			"cron":     schema.NonEmpty(),
			"timezone": schema.NonEmpty(),
		}, "cron")),
		"workflow_dispatch": schema.Struct(fields{"inputs": schema.MapOf(schema.Struct(fields{
			"description": schema.String(),
			"type":        schema.OneOf("string", "boolean", "number", "choice", "environment"),
			"required":    schema.Bool(),
			"default":     anyScalar(),
			"options":     schema.ListOf(schema.String()),
		}).OrNull())}).OrNull(),
	}
	for name := range strings.FieldsSeq("create delete deployment deployment_status fork gollum page_build public status") {
		events[name] = event("", "")
	}
	return schema.OneOf(slices.Sorted(maps.Keys(events))...).OrList().Or(schema.Struct(events))
})
