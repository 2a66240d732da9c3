package workflow

import (
	"baton/internal/expr"
	"baton/internal/template"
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

type fields = template.Fields

// HashFiles is the signature of hashFiles().
func HashFiles() expr.Signature {
	return expr.Signature{Name: "hashFiles", Min: 1, Max: expr.MaxArguments}
}

// statusFunctions lists the status checks. In a job's condition two of them take job ids.
func statusFunctions(jobIDs int) []expr.Signature {
	return []expr.Signature{{Name: "always"}, {Name: "cancelled"}, {Name: "success", Max: jobIDs}, {Name: "failure", Max: jobIDs}}
}

// StepCondition is the type of a step's `if` over the given contexts.
func StepCondition(contexts string) *template.Type {
	return &template.Type{String: true, Condition: true, Vocabulary: template.Contexts(contexts, append(statusFunctions(0), HashFiles())...)}
}

var rootType = sync.OnceValue(func() *template.Type {
	text, nonEmpty := template.String(), template.NonEmpty()
	inWorkflow := template.Contexts(workflowContexts)
	on := text.Or(template.ListOf(template.Any())).Or(&template.Type{Shapes: []template.Shape{
		{Fields: fields{"workflow_call": workflowCallType()}, Rest: template.Any()},
	}})
	return template.Struct(fields{
		"on":          on,
		"name":        text,
		"description": text,
		"run-name":    text.With(inWorkflow),
		"defaults":    template.Struct(fields{"run": template.Struct(fields{"shell": nonEmpty, "working-directory": nonEmpty})}),
		"env":         template.MapOf(text).With(template.Contexts(workflowContexts + " secrets")),
		"permissions": permissionsType(),
		"concurrency": text.Or(concurrencyType()).With(inWorkflow),
		"cache-mode":  cacheModeType(),
		"jobs":        template.MapOf(jobType()),
	}, "jobs")
})

func cacheModeType() *template.Type { return template.OneOf("read", "write", "write-only", "none") }

func concurrencyType() *template.Type {
	return template.Struct(fields{
		"group":              template.NonEmpty(),
		"cancel-in-progress": template.Bool(),
		"queue":              template.OneOf("single", "max"),
	}, "group")
}

func anyScalar() *template.Type { return &template.Type{String: true, Bool: true, Number: true} }

func merged(common, own fields) fields {
	all := maps.Clone(common)
	maps.Copy(all, own)
	return all
}

func jobType() *template.Type {
	text, nonEmpty := template.String(), template.NonEmpty()
	inLeg := template.Contexts(legContexts)
	withSecrets := template.Contexts(legContexts + " secrets")
	filters := template.ListOf(template.MapOf(template.Any()))
	common := fields{
		"name":        text.With(inLeg),
		"needs":       nonEmpty.OrList(),
		"if":          {String: true, Condition: true, Vocabulary: template.Contexts(needsContexts, statusFunctions(expr.MaxArguments)...)},
		"permissions": permissionsType(),
		"concurrency": nonEmpty.Or(concurrencyType()).With(inLeg),
		"cache-mode":  cacheModeType(),
		"strategy": template.Struct(fields{
			"fail-fast":    template.Bool(),
			"max-parallel": template.Number(),
			"matrix":       {Shapes: []template.Shape{{Fields: fields{"include": filters, "exclude": filters}, Rest: template.ListOf(template.Any())}}},
		}).With(template.Contexts(needsContexts)),
	}
	withSteps := template.Struct(merged(common, fields{
		"runs-on":                nonEmpty.OrList().Or(template.Struct(fields{"group": nonEmpty, "labels": nonEmpty.OrList()})).With(inLeg),
		"timeout-minutes":        template.Number().With(inLeg),
		"cancel-timeout-minutes": template.Number().With(inLeg),
		"continue-on-error":      template.Bool().With(inLeg),
		"container":              text.Or(containerType(nil)).With(inLeg),
		"services":               template.MapOf(imageType().Or(containerType(fields{"entrypoint": text, "command": text}))).With(inLeg),
		"env":                    template.MapOf(text).With(withSecrets),
		"environment": text.Or(template.Struct(fields{
			"name": text, "url": text.With(template.Contexts(runnerContexts)), "deployment": template.Bool(),
		}, "name")).With(inLeg),
		"outputs": template.MapOf(text.With(template.Contexts(runnerContexts + " secrets"))),
		"defaults": template.Struct(fields{
			"run": template.Struct(fields{"shell": nonEmpty, "working-directory": nonEmpty}).With(template.Contexts(legContexts + " env")),
		}),
		"snapshot": nonEmpty.Or(template.Struct(fields{"image-name": nonEmpty, "version": nonEmpty, "if": text.With(inLeg)}, "image-name")),
		"steps":    stepsType(),
	}), "runs-on")
	return withSteps.Or(template.Struct(merged(common, fields{
		"uses":    nonEmpty,
		"with":    template.MapOf(anyScalar().With(inLeg)),
		"secrets": template.OneOf("inherit").Or(template.MapOf(anyScalar().With(withSecrets))),
	}), "uses"))
}

// imageType lets an expression switch a container off by giving no image.
func imageType() *template.Type {
	return &template.Type{String: true, NonEmpty: true, MayEvaluateEmpty: true}
}

func containerType(extra fields) *template.Type {
	text, nonEmpty := template.String(), template.NonEmpty()
	return template.Struct(merged(fields{
		"image":       imageType(),
		"options":     text,
		"env":         template.MapOf(text.With(template.Contexts(runnerContexts + " secrets"))),
		"ports":       template.ListOf(nonEmpty),
		"volumes":     template.ListOf(nonEmpty),
		"credentials": template.Struct(fields{"username": nonEmpty, "password": nonEmpty}).With(template.Contexts("secrets env")),
	}, extra))
}

func stepsType() *template.Type {
	nonEmpty := template.NonEmpty()
	inStep := template.Contexts(runnerContexts+" secrets", HashFiles())
	text, texts := template.String().With(inStep), template.MapOf(template.String()).With(inStep)
	common := fields{"name": text, "id": nonEmpty, "continue-on-error": template.Bool().With(inStep)}
	working := merged(common, fields{
		"if":              StepCondition(runnerContexts),
		"timeout-minutes": template.Number().With(inStep),
		"env":             texts,
		"background":      template.Bool(),
	})
	control := func(key string, value *template.Type) template.Shape {
		return template.Shape{Fields: merged(common, fields{key: value}), Required: []string{key}, Unlisted: true}
	}
	step := &template.Type{}
	step.Shapes = []template.Shape{
		{Fields: merged(working, fields{"run": text, "shell": nonEmpty, "working-directory": text}), Required: []string{"run"}},
		{Fields: merged(working, fields{"uses": nonEmpty, "with": texts}), Required: []string{"uses"}},
		control("wait", nonEmpty.OrList()),
		control("wait-all", template.Bool().OrNull()),
		control("cancel", nonEmpty),
		{Fields: fields{"parallel": template.ListOf(step)}, Required: []string{"parallel"}},
	}
	return template.ListOf(step)
}
