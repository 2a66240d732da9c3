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

// Load reads the action in a folder. Messages call the folder by name.
// If the folder holds no action, the error is fs.ErrNotExist. If the manifest has a mistake, the error is a schema.Problems.
func Load(folder fs.FS, name string) (*Manifest, error) {
	for _, base := range []string{"action.yml", "action.yaml"} {
		text, err := readManifest(folder, base)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		return Parse(path.Join(name, base), text)
	}

	// A Dockerfile alone is an action too.
	for _, base := range []string{"Dockerfile", "dockerfile"} {
		if _, err := fs.Stat(folder, base); err == nil {
			return &Manifest{Using: Docker, Image: base}, nil
		}
	}
	return nil, fs.ErrNotExist
}

func readManifest(folder fs.FS, base string) (string, error) {
	file, err := folder.Open(base)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return textfile.Prefix(file, schema.ReadLimit)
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
		Root:    root,
		Using:   strings.ToLower(runs.Get("using").Text()),
		Outputs: root.Get("outputs"),
		Entry: [...]string{
			Pre:  entry("pre", "pre-entrypoint"),
			Main: entry("main", "entrypoint"),
			Post: entry("post", "post-entrypoint"),
		},
		Condition: [...]*schema.Node{
			Pre:  cmp.Or(runs.Get("pre-if"), always),
			Post: cmp.Or(runs.Get("post-if"), always),
		},
		Steps: workflow.ConvertSteps(runs.Get("steps"), &problems),
		Image: runs.Get("image").Text(),
		Args:  runs.Get("args"),
		Env:   runs.Get("env"),
	}
	for name, input := range root.Get("inputs").Entries() {
		m.Inputs = append(m.Inputs, Input{
			Name:        name.Text(),
			Default:     input.Get("default"),
			Deprecation: input.Get("deprecationMessage").Text(),
		})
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
	if key := requiredKey(using); runs.Get(key) == nil {
		problems.Addf(runs.Pos, "Required property is missing: %s", key)
	}
}

// requiredKey returns the key under `runs` that says what an action of this kind does.
func requiredKey(using string) string {
	switch using {
	case Composite:
		return "steps"
	case Docker:
		return "image"
	default:
		return "main"
	}
}
