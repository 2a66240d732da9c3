package cli

import (
	"baton/internal/base/logs"
	"baton/internal/base/textfile"
	"baton/internal/cli/dotenv"
	"baton/internal/engine/plan"
	"baton/internal/local"
	"baton/internal/source/event"
	"baton/internal/source/git"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const (
	maxValuesFile = 10 << 20
	// maxPayload is GitHub's limit on a webhook.
	maxPayload = 25 << 20
)

// values are NAME=value pairs, from files and then from flags.
type values struct {
	flag         string
	pairs, files []string
	// fromEnviron lets a bare NAME take the value of that variable.
	fromEnviron bool
}

func (v *values) register(cmd *cobra.Command, flag, shorthand, usage string) {
	v.flag = flag
	cmd.Flags().StringArrayVarP(&v.pairs, flag, shorthand, nil, usage)
	cmd.Flags().StringArrayVar(&v.files, flag+"-file", nil, "read --"+flag+" values from a `FILE` of NAME=value lines")
}

func (v *values) registerSecrets(cmd *cobra.Command) {
	v.fromEnviron = true
	v.register(cmd, "secret", "s", "secret, as `NAME=VALUE`; NAME alone takes it from the environment, and keeps it off the command line")
}

func (v *values) read(resolve func(string) string) (map[string]string, error) {
	all := map[string]string{}
	for _, file := range v.files {
		text, err := textfile.Read(resolve(file), maxValuesFile)
		if err != nil {
			return nil, err
		}
		parsed, err := dotenv.Parse(file, text)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, parsed)
	}
	for i, pair := range v.pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok && v.fromEnviron {
			value, ok = os.LookupEnv(name)
		}
		if !ok || name == "" { // the text is not shown: it may be a secret typed without its name
			expected := "NAME=value"
			if v.fromEnviron {
				expected += ", or the NAME of an environment variable that is set"
			}
			return nil, fmt.Errorf("--%s number %d: expected %s", v.flag, i+1, expected)
		}
		all[name] = value
	}
	return all, nil
}

// selectionFlags are shared by run and plan.
type selectionFlags struct {
	dir, payload            string
	workflows, jobs, matrix []string
	secrets, vars, inputs   values
	platforms               []string
	event                   event.Local
	origin                  originFlags
	ignoreFilters           bool
}

func (f *selectionFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.dir, "directory", "C", ".", "act as if started in `DIR`")
	flags.StringArrayVarP(&f.workflows, "workflows", "W", nil, "consider only this workflow `FILE`, or those in a folder")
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
	flags.StringArrayVarP(&f.platforms, "platform", "P", nil, "`LABEL=IMAGE` runs that label's jobs in a container; LABEL=-self-hosted runs them here, whatever system it names")

	cmd.Args = cobra.MaximumNArgs(1)
	cmd.ValidArgsFunction = f.complete(func(w *workflow.Workflow) (names []string) {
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

// complete offers what pick finds in the project's workflows.
func (f *selectionFlags) complete(pick func(*workflow.Workflow) []string) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var names []string
		if p, err := project.Find(f.dir); err == nil {
			for _, file := range project.WorkflowFiles(filepath.Join(p.Root, project.WorkflowDir)) {
				if w, _, err := p.Load(file); err == nil {
					names = append(names, pick(w)...)
				}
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

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (f *selectionFlags) request(args []string) (request local.Request, err error) {
	request = local.Request{
		Event:         f.event,
		IgnoreFilters: f.ignoreFilters,
		Selection:     plan.Selection{Jobs: f.jobs, Matrix: map[string][]string{}},
	}
	request.Event.Name = append(args, "push")[0]
	server, err := f.origin.server()
	if err != nil {
		return request, err
	}
	request.Event.Server = server.String()
	if request.Project, err = project.Find(f.dir); err != nil {
		return request, err
	}
	for _, pair := range f.matrix {
		key, value, ok := strings.Cut(pair, ":")
		if !ok {
			return request, fmt.Errorf("--matrix %s: expected KEY:VALUE", pair)
		}
		request.Selection.Matrix[key] = append(request.Selection.Matrix[key], value)
	}
	if f.payload != "" {
		if request.Event.Given, err = readObject(f.resolve(f.payload)); err != nil {
			return request, err
		}
	}
	for _, name := range []string{f.event.RepositoryName, request.Event.Given.Value().At("repository", "full_name").String()} {
		if name != "" && !git.ValidName(name) {
			return request, fmt.Errorf("'%s' is not a repository's name; expected OWNER/NAME", name)
		}
	}
	if request.Inputs, err = f.inputs.read(f.resolve); err != nil {
		return request, err
	}
	if request.Vars, err = f.vars.read(f.resolve); err != nil {
		return request, err
	}
	err = f.findWorkflows(&request)
	return request, err
}

func (f *selectionFlags) findWorkflows(request *local.Request) error {
	p := request.Project
	for _, name := range f.workflows {
		candidates := []string{f.resolve(name), filepath.Join(p.Root, name), filepath.Join(p.Root, project.WorkflowDir, name)}
		i := slices.IndexFunc(candidates, exists)
		if i < 0 {
			return errors.New(strings.TrimSuffix(fmt.Sprintf("there is no workflow file '%s'; %s", name, p.Suggest(name)), "; "))
		}
		files := project.WorkflowFiles(candidates[i])
		if files == nil {
			files = candidates[i : i+1]
		}
		request.Files = append(request.Files, files...)
	}
	// A workflow in another project's .github/workflows belongs to that project.
	if len(request.Files) > 0 && f.dir == "." {
		if folder := filepath.Dir(request.Files[0]); strings.HasSuffix(filepath.ToSlash(folder), project.WorkflowDir) {
			owner, err := project.Find(folder)
			request.Project = owner
			return err
		}
	}
	return nil
}

// readObject reads a file that holds one JSON object.
func readObject(path string) (*expr.Object, error) {
	text, err := textfile.Read(path, maxPayload)
	if err != nil {
		return nil, err
	}
	object := expr.NewObject()
	if err := object.UnmarshalJSON([]byte(text)); err != nil {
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

// located prints the mistakes in files as compilers do, and passes any other error on.
func located(p *project.Project, err error) error {
	problems, ok := errors.AsType[schema.Problems](err)
	if !ok {
		return err
	}
	for _, problem := range problems.Causes() {
		fmt.Fprintln(os.Stderr, logs.OneLine(p.Locate(problem.Pos).String()+": "+problem.Text()))
	}
	return exitUsage
}

// entries returns the values as NAME=value, in the order of their names.
func (v *values) entries(resolve func(string) string) ([]string, error) {
	read, err := v.read(resolve)
	if err != nil {
		return nil, err
	}
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(read)) {
		entries = append(entries, name+"="+read[name])
	}
	return entries, nil
}
