package workflow

import (
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"maps"
	"sync"
)

// The contexts that each part of a workflow may read.
const (
	workflowContexts = "github inputs vars"
	needsContexts    = workflowContexts + " needs"
	legContexts      = needsContexts + " strategy matrix"
	runnerContexts   = legContexts + " steps job runner env"
)

type fields = schema.Fields

// HashFiles is the signature of hashFiles().
func HashFiles() expr.Signature {
	return expr.Signature{Name: "hashFiles", Min: 1, Max: expr.MaxArguments}
}

// statusFunctions lists the status checks. In a job's condition, success() and failure() take up to jobIDs arguments.
func statusFunctions(jobIDs int) []expr.Signature {
	return []expr.Signature{{Name: "always"}, {Name: "cancelled"}, {Name: "success", Max: jobIDs}, {Name: "failure", Max: jobIDs}}
}

// StepCondition is the type of a step's `if` over the given contexts.
func StepCondition(contexts string) *schema.Type {
	return &schema.Type{
		String:     true,
		Condition:  true,
		Vocabulary: schema.Contexts(contexts, append(statusFunctions(0), HashFiles())...),
	}
}

// rootType returns the schema of a whole workflow file.
var rootType = sync.OnceValue(func() *schema.Type {
	text := schema.String()
	inWorkflow := schema.Contexts(workflowContexts)
	on := text.Or(schema.ListOf(schema.Any())).Or(&schema.Type{Shapes: []schema.Shape{
		{Fields: fields{"workflow_call": workflowCallType()}, Rest: schema.Any()},
	}})
	return schema.Struct(fields{
		"on":          on,
		"name":        text,
		"description": text,
		"run-name":    text.With(inWorkflow),
		"defaults":    schema.Struct(fields{"run": runDefaultsType()}),
		"env":         schema.MapOf(text).With(schema.Contexts(workflowContexts + " secrets")),
		"permissions": permissionsType(),
		"concurrency": text.Or(concurrencyType()).With(inWorkflow),
		"cache-mode":  cacheModeType(),
		"jobs":        schema.MapOf(jobType()),
	}, "jobs")
})

func runDefaultsType() *schema.Type {
	return schema.Struct(fields{"shell": schema.NonEmpty(), "working-directory": schema.NonEmpty()})
}

func cacheModeType() *schema.Type { return schema.OneOf("read", "write", "write-only", "none") }

func concurrencyType() *schema.Type {
	return schema.Struct(fields{
		"group":              schema.NonEmpty(),
		"cancel-in-progress": schema.Bool(),
		"queue":              schema.OneOf("single", "max"),
	}, "group")
}

func anyScalar() *schema.Type { return &schema.Type{String: true, Bool: true, Number: true} }

func merged(common, own fields) fields {
	all := maps.Clone(common)
	maps.Copy(all, own)
	return all
}

func jobType() *schema.Type {
	text := schema.String()
	nonEmpty := schema.NonEmpty()
	inLeg := schema.Contexts(legContexts)
	withSecrets := schema.Contexts(legContexts + " secrets")
	filters := schema.ListOf(schema.MapOf(schema.Any()))
	common := fields{
		"name":  text.With(inLeg),
		"needs": nonEmpty.OrList(),
		"if": {
			String:     true,
			Condition:  true,
			Vocabulary: schema.Contexts(needsContexts, statusFunctions(expr.MaxArguments)...),
		},
		"permissions": permissionsType(),
		"concurrency": nonEmpty.Or(concurrencyType()).With(inLeg),
		"cache-mode":  cacheModeType(),
		"strategy": schema.Struct(fields{
			"fail-fast":    schema.Bool(),
			"max-parallel": schema.Number(),
			"matrix": {Shapes: []schema.Shape{{
				Fields: fields{"include": filters, "exclude": filters},
				Rest:   schema.ListOf(schema.Any()),
			}}},
		}).With(schema.Contexts(needsContexts)),
	}

	runnerGroup := schema.Struct(fields{"group": nonEmpty, "labels": nonEmpty.OrList()})
	service := imageType().Or(containerType(fields{"entrypoint": text, "command": text}))
	withSteps := schema.Struct(merged(common, fields{
		"runs-on":                nonEmpty.OrList().Or(runnerGroup).With(inLeg),
		"timeout-minutes":        schema.Number().With(inLeg),
		"cancel-timeout-minutes": schema.Number().With(inLeg),
		"continue-on-error":      schema.Bool().With(inLeg),
		"container":              text.Or(containerType(nil)).With(inLeg),
		"services":               schema.MapOf(service).With(inLeg),
		"env":                    schema.MapOf(text).With(withSecrets),
		"environment": text.Or(schema.Struct(fields{
			"name":       text,
			"url":        text.With(schema.Contexts(runnerContexts)),
			"deployment": schema.Bool(),
		}, "name")).With(inLeg),
		"outputs": schema.MapOf(text.With(schema.Contexts(runnerContexts + " secrets"))),
		"defaults": schema.Struct(fields{
			"run": runDefaultsType().With(schema.Contexts(legContexts + " env")),
		}),
		"snapshot": nonEmpty.Or(schema.Struct(fields{
			"image-name": nonEmpty,
			"version":    nonEmpty,
			"if":         text.With(inLeg),
		}, "image-name")),
		"steps": stepsType(),
	}), "runs-on")
	withCall := schema.Struct(merged(common, fields{
		"uses":    nonEmpty,
		"with":    schema.MapOf(anyScalar().With(inLeg)),
		"secrets": schema.OneOf("inherit").Or(schema.MapOf(anyScalar().With(withSecrets))),
	}), "uses")
	return withSteps.Or(withCall)
}

// imageType is the type of a container's image. An expression may switch the container off by giving no image.
func imageType() *schema.Type {
	return &schema.Type{String: true, NonEmpty: true, MayEvaluateEmpty: true}
}

func containerType(extra fields) *schema.Type {
	text := schema.String()
	nonEmpty := schema.NonEmpty()
	return schema.Struct(merged(fields{
		"image":       imageType(),
		"options":     text,
		"env":         schema.MapOf(text.With(schema.Contexts(runnerContexts + " secrets"))),
		"ports":       schema.ListOf(nonEmpty),
		"volumes":     schema.ListOf(nonEmpty),
		"credentials": schema.Struct(fields{"username": nonEmpty, "password": nonEmpty}).With(schema.Contexts("secrets env")),
	}, extra))
}

func stepsType() *schema.Type {
	nonEmpty := schema.NonEmpty()
	inStep := schema.Contexts(runnerContexts+" secrets", HashFiles())
	text := schema.String().With(inStep)
	texts := schema.MapOf(schema.String()).With(inStep)
	common := fields{"name": text, "id": nonEmpty, "continue-on-error": schema.Bool().With(inStep)}
	working := merged(common, fields{
		"if":              StepCondition(runnerContexts),
		"timeout-minutes": schema.Number().With(inStep),
		"env":             texts,
		"background":      schema.Bool(),
	})
	control := func(key string, value *schema.Type) schema.Shape {
		return schema.Shape{Fields: merged(common, fields{key: value}), Required: []string{key}, Unlisted: true}
	}
	step := &schema.Type{}
	step.Shapes = []schema.Shape{
		{
			Fields:   merged(working, fields{"run": text, "shell": nonEmpty, "working-directory": text}),
			Required: []string{"run"},
		},
		{Fields: merged(working, fields{"uses": nonEmpty, "with": texts}), Required: []string{"uses"}},
		control("wait", nonEmpty.OrList()),
		control("wait-all", schema.Bool().OrNull()),
		control("cancel", nonEmpty),
		{Fields: fields{"parallel": schema.ListOf(step)}, Required: []string{"parallel"}},
	}
	return schema.ListOf(step)
}
