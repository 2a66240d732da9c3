package cli

import (
	"baton/internal/base/logs"
	"baton/internal/base/textfile"
	"baton/internal/engine/plan"
	"baton/internal/local"
	"baton/internal/source/event"
	"baton/internal/source/git"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// maxPayload is GitHub's limit on a webhook.
const maxPayload = 25 << 20

// selectionFlags say which event happens, and which jobs are wanted. `baton run` and `baton plan` share them.
type selectionFlags struct {
	dir           string
	payload       string
	workflows     []string
	jobs          []string
	matrix        []string
	secrets       values
	vars          values
	inputs        values
	platforms     []string
	event         event.Local
	origin        originFlags
	ignoreFilters bool
}

func (f *selectionFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	f.registerFiles(cmd)
	flags.StringArrayVarP(&f.jobs, "job", "j", nil, "select only this `JOB`, by id, and the jobs that it needs")
	flags.StringArrayVar(&f.matrix, "matrix", nil, "keep only the matrix legs with this `KEY:VALUE`")
	flags.BoolVar(&f.ignoreFilters, "ignore-filters", false, "ignore the branch, tag, path and type filters under 'on'")
	flags.StringVarP(&f.payload, "eventpath", "e", "", "lay the JSON in `FILE` over the event's payload")
	flags.StringVar(&f.event.Ref, "ref", "", "act as if this branch or tag `REF` were checked out")
	flags.StringVar(&f.event.RepositoryName, "repository", "", "`OWNER/NAME` of the repository (default: from the git remote)")
	flags.StringVarP(&f.event.Actor, "actor", "a", "", "`USER` who caused the event (default: from git's configuration)")
	f.origin.register(cmd)
	f.inputs.register(cmd, "input", "", "input of workflow_dispatch or workflow_call, as `NAME=VALUE`")
	f.vars.register(cmd, "var", "", "member of the vars context, as `NAME=VALUE`")
	f.secrets.registerSecrets(cmd)
	flags.StringArrayVarP(&f.platforms, "platform", "P", nil,
		"`LABEL=IMAGE` runs that label's jobs in a container; LABEL=-self-hosted runs them here, whatever system it names")

	cmd.Args = cobra.MaximumNArgs(1)
	cmd.ValidArgsFunction = f.complete(func(w *workflow.Workflow) []string {
		var names []string
		for _, on := range w.Events {
			names = append(names, on.Name)
		}
		return names
	})
	completeFlag(cmd, "job", f.complete(func(w *workflow.Workflow) []string {
		return w.Root.Get("jobs").Value().Object().Keys()
	}))
	completeFlag(cmd, "directory", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
}

// registerFiles adds the flags that choose the project and its workflow files.
func (f *selectionFlags) registerFiles(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.dir, "directory", "C", ".", "act as if started in `DIR`")
	flags.StringArrayVarP(&f.workflows, "workflows", "W", nil, "consider only this workflow `FILE`, or those in a folder")
}

// complete offers what pick finds in the project's workflows.
func (f *selectionFlags) complete(pick func(*workflow.Workflow) []string) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		p, err := project.Find(f.dir)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		var names []string
		for _, file := range project.WorkflowFiles(filepath.Join(p.Root, project.WorkflowDir)) {
			if w, _, err := p.Load(file); err == nil {
				names = append(names, pick(w)...)
			}
		}
		slices.Sort(names)
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}
}

// resolve finds a file to read: under -C, as act does, or else where the shell would.
func (f *selectionFlags) resolve(path string) string {
	if under := filepath.Join(f.dir, path); !filepath.IsAbs(path) && exists(under) {
		return under
	}
	return path
}

// request returns what the flags and the argument EVENT ask for.
func (f *selectionFlags) request(args []string) (local.Request, error) {
	described, err := f.describeEvent(args)
	if err != nil {
		return local.Request{}, err
	}
	p, err := project.Find(f.dir)
	if err != nil {
		return local.Request{}, err
	}
	matrix, err := parseMatrix(f.matrix)
	if err != nil {
		return local.Request{}, err
	}
	inputs, err := f.inputs.read(f.resolve)
	if err != nil {
		return local.Request{}, err
	}
	vars, err := f.vars.read(f.resolve)
	if err != nil {
		return local.Request{}, err
	}
	files, err := f.workflowFiles(p)
	if err != nil {
		return local.Request{}, err
	}
	p, err = f.projectOf(files, p)
	if err != nil {
		return local.Request{}, err
	}
	return local.Request{
		Project:       p,
		Files:         files,
		Event:         described,
		Inputs:        inputs,
		Vars:          vars,
		Selection:     plan.Selection{Jobs: f.jobs, Matrix: matrix},
		IgnoreFilters: f.ignoreFilters,
	}, nil
}

func (f *selectionFlags) describeEvent(args []string) (event.Local, error) {
	described := f.event
	described.Name = "push"
	if len(args) > 0 {
		described.Name = args[0]
	}
	server, err := f.origin.server()
	if err != nil {
		return event.Local{}, err
	}
	described.Server = server.String()
	if f.payload != "" {
		described.Given, err = readObject(f.resolve(f.payload))
		if err != nil {
			return event.Local{}, err
		}
	}

	nameInPayload := described.Given.Value().At("repository", "full_name").String()
	for _, name := range []string{described.RepositoryName, nameInPayload} {
		if name != "" && !git.ValidName(name) {
			return event.Local{}, fmt.Errorf("'%s' is not a repository's name; expected OWNER/NAME", name)
		}
	}
	return described, nil
}

// parseMatrix returns the wanted values of each key of a matrix.
func parseMatrix(pairs []string) (map[string][]string, error) {
	wanted := map[string][]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, ":")
		if !ok {
			return nil, fmt.Errorf("--matrix %s: expected KEY:VALUE", pair)
		}
		wanted[key] = append(wanted[key], value)
	}
	return wanted, nil
}

// workflowFiles returns the files that -W names, or nil without that flag.
func (f *selectionFlags) workflowFiles(p *project.Project) ([]string, error) {
	var files []string
	for _, name := range f.workflows {
		places := []string{f.resolve(name), filepath.Join(p.Root, name), filepath.Join(p.Root, project.WorkflowDir, name)}
		i := slices.IndexFunc(places, exists)
		if i < 0 {
			message := fmt.Sprintf("there is no workflow file '%s'", name)
			if hint := p.Suggest(name); hint != "" {
				message += "; " + hint
			}
			return nil, errors.New(message)
		}
		if inFolder := project.WorkflowFiles(places[i]); inFolder != nil {
			files = append(files, inFolder...)
		} else {
			files = append(files, places[i])
		}
	}
	return files, nil
}

// projectOf returns the project to run in. Without -C, a workflow in another project's .github/workflows belongs to that one.
func (f *selectionFlags) projectOf(files []string, usual *project.Project) (*project.Project, error) {
	if len(files) == 0 || f.dir != "." {
		return usual, nil
	}
	folder := filepath.Dir(files[0])
	if !strings.HasSuffix(filepath.ToSlash(folder), project.WorkflowDir) {
		return usual, nil
	}
	return project.Find(folder)
}

// readObject reads a file that holds one JSON object.
func readObject(path string) (*expr.Object, error) {
	text, err := textfile.Read(path, maxPayload)
	if err != nil {
		return nil, err
	}
	object, err := expr.ParseObject(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return object, nil
}

// choose selects the workflows, and prints what is doubtful in them.
func choose(cmd *cobra.Command, request local.Request) (*local.Selection, error) {
	selection, err := local.Select(cmd.Context(), request)
	if err != nil {
		return nil, located(request.Project, err)
	}
	for _, warning := range selection.Warnings {
		fmt.Fprintf(os.Stderr, "%s: warning: %s\n", request.Project.Locate(warning.Pos), logs.OneLine(warning.Text()))
	}
	return selection, nil
}
