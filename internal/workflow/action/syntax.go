package action

import (
	"baton/internal/workflow"
	"baton/internal/workflow/schema"
	"sync"
)

// stepContexts are the contexts that a step of a composite action may read.
const stepContexts = "github inputs strategy matrix steps job runner env"

// rootType returns the schema of a whole manifest.
var rootType = sync.OnceValue(func() *schema.Type {
	text := schema.String()
	input := openStruct(schema.Fields{
		"default": text.With(schema.Contexts("github strategy matrix job runner", workflow.HashFiles())),
	})
	output := schema.Struct(schema.Fields{
		"description": text,
		"value":       text.With(schema.Contexts(stepContexts)),
	})
	return openStruct(schema.Fields{
		"name":        text,
		"description": text,
		"inputs":      schema.MapOf(input),
		"outputs":     schema.MapOf(output),
		"runs":        runsType(),
	}, "runs")
})

// openStruct returns the type of a mapping that may have any other keys besides the known ones.
func openStruct(known schema.Fields, required ...string) *schema.Type {
	return &schema.Type{Shapes: []schema.Shape{{Fields: known, Required: required, Rest: schema.Any()}}}
}

func runsType() *schema.Type {
	text := schema.String()
	nonEmpty := schema.NonEmpty()
	stageCondition := workflow.StepCondition(stepContexts + " needs vars")
	stageCondition.Unguarded = true

	return schema.Struct(schema.Fields{
		"using":           nonEmpty,
		"main":            nonEmpty,
		"pre":             nonEmpty,
		"post":            nonEmpty,
		"pre-if":          stageCondition,
		"post-if":         stageCondition,
		"image":           nonEmpty,
		"entrypoint":      nonEmpty,
		"pre-entrypoint":  nonEmpty,
		"post-entrypoint": nonEmpty,
		"args":            schema.ListOf(text.With(schema.Contexts("inputs"))),
		"env":             schema.MapOf(text).With(schema.Contexts("inputs")),
		"steps":           schema.ListOf(stepType()),
	}, "using")
}

func stepType() *schema.Type {
	inStep := schema.Contexts(stepContexts, workflow.HashFiles())
	text := schema.String().With(inStep)
	texts := schema.MapOf(schema.String()).With(inStep)
	withCommonKeys := func(own schema.Fields, required ...string) *schema.Type {
		own["name"] = text
		own["id"] = schema.NonEmpty()
		own["if"] = workflow.StepCondition(stepContexts)
		own["env"] = texts
		own["continue-on-error"] = schema.Bool().With(inStep)
		return schema.Struct(own, required...)
	}

	run := withCommonKeys(schema.Fields{"run": text, "shell": text, "working-directory": text}, "run", "shell")
	uses := withCommonKeys(schema.Fields{"uses": schema.NonEmpty(), "with": texts}, "uses")
	return run.Or(uses)
}
