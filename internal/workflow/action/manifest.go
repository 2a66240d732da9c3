// Package action parses an action's manifest, action.yml.
package action

import (
	"baton/internal/base/suggest"
	"baton/internal/base/textfile"
	"baton/internal/workflow"
	"baton/internal/workflow/schema"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
)

// Stage is one of the three times at which an action can run.
type Stage uint8

// The stages.
const (
	Pre Stage = iota
	Main
	Post
)

// The values of `runs.using` that are not a version of Node.
const (
	Composite = "composite"
	Docker    = "docker"
)

// Manifest is a parsed action.yml.
type Manifest struct {
	Root *schema.Node
	// Using is Composite, Docker, or a Node version such as "node24".
	Using   string
	Inputs  []Input
	Outputs *schema.Node
	// Entry holds each stage's script or entrypoint, and Condition its pre-if or post-if.
	Entry     [Post + 1]string
	Condition [Post + 1]*schema.Node

	Steps []*workflow.Step

	Image     string
	Args, Env *schema.Node
}

// Input is a declared input of an action.
type Input struct {
	Name        string
	Default     *schema.Node
	Deprecation string
}

// InputNames lists the declared inputs.
func (m *Manifest) InputNames() []string {
	var names []string
	for _, input := range m.Inputs {
		names = append(names, input.Name)
	}
	return names
}

// Accepts reports whether a step may pass an input of this name.
func (m *Manifest) Accepts(name string) bool {
	names := m.InputNames()
	if m.Using == Docker {
		names = append(names, "entrypoint", "args")
	}
	return slices.ContainsFunc(names, func(declared string) bool { return strings.EqualFold(declared, name) })
}

// IsManifestFile reports whether a file of this name describes an action.
func IsManifestFile(name string) bool { return name == "action.yml" || name == "action.yaml" }

// Load reads the action in a folder, which messages call name. A folder that holds
// no action gives fs.ErrNotExist; a mistake in the manifest, schema.Problems.
func Load(folder fs.FS, name string) (*Manifest, error) {
	for _, base := range []string{"action.yml", "action.yaml"} {
		file, err := folder.Open(base)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		text, err := textfile.Prefix(file, schema.ReadLimit)
		if err = cmp.Or(err, file.Close()); err != nil {
			return nil, err
		}
		return Parse(path.Join(name, base), text)
	}
	for _, base := range []string{"Dockerfile", "dockerfile"} {
		if _, err := fs.Stat(folder, base); err == nil {
			return &Manifest{Using: Docker, Image: base}, nil
		}
	}
	return nil, fs.ErrNotExist
}

// Parse reads a manifest. Its error is a schema.Problems.
func Parse(file, text string) (*Manifest, error) {
	raw, err := schema.ReadYAML(file, text, schema.DefaultLimits())
	if err != nil {
		return nil, err
	}
	root, problems := schema.Conform(raw, rootType())
	if len(problems) > 0 {
		return nil, problems
	}
	runs := root.Get("runs")
	entry := func(script, entrypoint string) string { return runs.Get(script).Text() + runs.Get(entrypoint).Text() }
	always := schema.Implied("always", runs.Pos)
	m := &Manifest{
		Root:      root,
		Using:     strings.ToLower(runs.Get("using").Text()),
		Outputs:   root.Get("outputs"),
		Entry:     [...]string{entry("pre", "pre-entrypoint"), entry("main", "entrypoint"), entry("post", "post-entrypoint")},
		Condition: [...]*schema.Node{Pre: cmp.Or(runs.Get("pre-if"), always), Post: cmp.Or(runs.Get("post-if"), always)},
		Steps:     workflow.ConvertSteps(runs.Get("steps"), &problems),
		Image:     runs.Get("image").Text(),
		Args:      runs.Get("args"),
		Env:       runs.Get("env"),
	}
	for name, input := range root.Get("inputs").Entries() {
		m.Inputs = append(m.Inputs, Input{name.Text(), input.Get("default"), input.Get("deprecationMessage").Text()})
	}
	checkRuns(runs, m.Using, &problems)
	return m, problems.Err()
}

func checkRuns(runs *schema.Node, using string, problems *schema.Problems) {
	kinds := []string{Composite, Docker, "node12", "node16", "node20", "node24"}
	if !slices.Contains(kinds, using) {
		problems.Add(schema.Problem{
			Pos:     runs.Get("using").Pos,
			Message: fmt.Sprintf("'using: %s' is not supported", using),
			Hint:    cmp.Or(suggest.Hint(using, kinds), "use composite, docker or node24"),
		})
		return
	}
	if key := cmp.Or(map[string]string{Composite: "steps", Docker: "image"}[using], "main"); runs.Get(key) == nil {
		problems.Addf(runs.Pos, "Required property is missing: %s", key)
	}
}

var rootType = sync.OnceValue(func() *schema.Type {
	const stepContexts = "github inputs strategy matrix steps job runner env"
	type fields = schema.Fields
	text := schema.String()
	nonEmpty := schema.NonEmpty()
	inStep := schema.Contexts(stepContexts, workflow.HashFiles())
	stepText := text.With(inStep)
	stepTexts := schema.MapOf(text).With(inStep)
	step := func(own fields, required ...string) *schema.Type {
		own["name"], own["id"], own["if"], own["env"] = stepText, nonEmpty, workflow.StepCondition(stepContexts), stepTexts
		own["continue-on-error"] = schema.Bool().With(inStep)
		return schema.Struct(own, required...)
	}
	stageCondition := workflow.StepCondition(stepContexts + " needs vars")
	stageCondition.Unguarded = true
	open := func(known fields, required ...string) *schema.Type {
		return &schema.Type{Shapes: []schema.Shape{{Fields: known, Required: required, Rest: schema.Any()}}}
	}
	return open(fields{
		"name":        text,
		"description": text,
		"inputs": schema.MapOf(open(fields{
			"default": text.With(schema.Contexts("github strategy matrix job runner", workflow.HashFiles())),
		})),
		"outputs": schema.MapOf(schema.Struct(fields{
			"description": text,
			"value":       text.With(schema.Contexts(stepContexts)),
		})),
		"runs": schema.Struct(fields{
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
			"steps": schema.ListOf(step(fields{
				"run":               stepText,
				"shell":             stepText,
				"working-directory": stepText,
			}, "run", "shell").
				Or(step(fields{"uses": nonEmpty, "with": stepTexts}, "uses"))),
		}, "using"),
	}, "runs")
})
