package workflow

import (
	"baton/internal/base/suggest"
	"baton/internal/workflow/schema"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrUnavailable is a Reader's answer for a file that may exist but is out of
// reach, such as a remote one without the network. The call is left unresolved.
var ErrUnavailable = errors.New("the workflow is not available here")

// Reader returns a called workflow.
type Reader func(Reference) (File, error)

// File is a workflow's text and, for one in another repository, its commit.
type File struct {
	Text   string `json:"text"`
	Commit string `json:"commit,omitempty"`
}

// Limits bounds a workflow together with those that it calls.
type Limits struct {
	File schema.Limits
	// CallDepth counts the levels below the first workflow.
	CallDepth   int
	CalledFiles int
	Jobs        int
	// Memory bounds the parsed form of all the files together, in bytes.
	Memory int
}

// DefaultLimits returns GitHub's limits, and two on jobs and memory that lie above real use.
func DefaultLimits() Limits {
	return Limits{File: schema.DefaultLimits(), CallDepth: 9, CalledFiles: 50, Jobs: 10000, Memory: 64 << 20}
}

// Loader parses a workflow with those that it calls.
type Loader struct {
	Read   Reader
	Limits Limits
	// DefaultPermissions apply to a workflow that sets none. Nil assumes the most that they could be.
	DefaultPermissions *Permissions
	// Memo shares the parsing of called workflows with other Loaders. It may be nil.
	Memo *Memo
}

// Load parses the workflow at path in the run's own repository. Its error is a schema.Problems.
func (l Loader) Load(path, text string) (*Workflow, error) {
	w, err := l.Memo.parse(Reference{Place: InSameRepository, Path: path}, text, l.Limits.File)
	if err != nil {
		return nil, err
	}
	granted := l.DefaultPermissions
	if granted == nil && w.Event("workflow_call") != nil {
		granted = &Permissions{Rest: Write} // some caller may grant anything
	}
	r := resolver{loader: l, files: map[Reference]*Workflow{}, unavailable: map[Reference]error{}}
	if r.makeRoom(w, w.Root.Pos) {
		r.resolve(w, cmp.Or(granted, PermissiveDefault()), []Reference{w.Location})
	}
	if len(r.problems) > 0 {
		return nil, r.problems
	}
	return w, nil
}

// Parse reads one file, and leaves its calls unresolved.
func Parse(location Reference, file File) (*Workflow, error) {
	w, err := parse(location, file.Text, schema.DefaultLimits())
	if err != nil {
		return nil, err
	}
	w.Commit = file.Commit
	return w, nil
}

// resolver links each call of a workflow to the workflow that it calls.
type resolver struct {
	loader Loader
	// files holds every target that was asked for. A target that could not be loaded has nil.
	files       map[Reference]*Workflow
	unavailable map[Reference]error
	// jobs counts those of all the workflows, once for each call.
	jobs int
	// memory is what the files that have been parsed take.
	memory   int
	problems schema.Problems
}

// makeRoom counts the memory of a file, and reports whether all of them are still within the limit.
func (r *resolver) makeRoom(w *Workflow, pos schema.Pos) bool {
	r.memory += w.Root.Size()
	if r.memory <= r.loader.Limits.Memory {
		return true
	}
	r.problems.Add(schema.Problem{
		Pos:     pos,
		Message: fmt.Sprintf("The workflow and those that it calls take over %d MiB once parsed", r.loader.Limits.Memory>>20),
		Hint:    "move scripts and data into files",
	})
	return false
}

// resolve links the calls of w, which was reached through chain with the given permissions.
func (r *resolver) resolve(w *Workflow, granted *Permissions, chain []Reference) {
	for _, job := range w.Jobs {
		r.jobs++
		if r.jobs > r.loader.Limits.Jobs {
			if r.jobs == r.loader.Limits.Jobs+1 {
				r.problems.Addf(job.Pos, "The workflow may not contain more than %d jobs", r.loader.Limits.Jobs)
			}
			return
		}
		if job.Call == nil {
			continue
		}
		called := r.open(job.Call, chain)
		if called == nil {
			job.Call.Unavailable = r.unavailable[job.Call.Target]
			continue
		}
		job.Call.Workflow = called
		limit := cmp.Or(job.Permissions, w.Permissions, granted)
		r.checkInputs(job.Call)
		r.checkSecrets(job.Call)
		r.checkPermissions(job, limit)
		r.resolve(called, limit, append(slices.Clip(chain), job.Call.Target))
	}
}

// open returns the workflow that a call names, or nil if it cannot be called. Each file is loaded once.
func (r *resolver) open(call *Call, chain []Reference) *Workflow {
	target := call.Target
	pos := call.Uses.Pos
	called, seen := r.files[target]
	switch {
	case slices.Contains(chain, target):
		r.problems.Addf(pos, "The workflow '%s' calls itself, directly or through others", target.FileName())
		return nil
	case len(chain) > r.loader.Limits.CallDepth:
		r.problems.Addf(pos, "Nested reusable workflow depth exceeded %d.", r.loader.Limits.CallDepth)
		return nil
	case seen:
		return called
	case r.memory > r.loader.Limits.Memory: // That has been reported.
		return nil
	case len(r.files) >= r.loader.Limits.CalledFiles:
		r.problems.Addf(pos, "A workflow may call at most %d different workflow files", r.loader.Limits.CalledFiles)
		return nil
	}
	called = r.load(call)
	r.files[target] = called
	return called
}

// load reads and parses a called workflow. If that fails, it records why and returns nil.
func (r *resolver) load(call *Call) *Workflow {
	pos := call.Uses.Pos
	file, err := r.loader.Read(call.Target)
	if errors.Is(err, ErrUnavailable) {
		r.unavailable[call.Target] = err
		return nil
	}
	if err != nil {
		r.problems.Addf(pos, "Cannot read the called workflow '%s': %v", call.Uses.Text(), err)
		return nil
	}

	called, err := r.loader.Memo.parse(call.Target, file.Text, r.loader.Limits.File)
	if problems, ok := errors.AsType[schema.Problems](err); ok {
		for _, p := range problems {
			r.problems.Add(p)
		}
		return nil
	}
	if !r.makeRoom(called, pos) {
		return nil
	}
	if called.Event("workflow_call") == nil {
		r.problems.Add(schema.Problem{
			Pos:     pos,
			Message: fmt.Sprintf("The workflow '%s' is not reusable", call.Uses.Text()),
			Hint:    "add 'workflow_call' under its 'on'",
		})
		return nil
	}
	called.Commit = file.Commit
	return called
}

func (r *resolver) checkInputs(call *Call) {
	event := call.Workflow.Event("workflow_call")
	for _, input := range event.Inputs {
		if input.Required && input.Default == nil && !hasKey(call.With, input.Name) {
			r.problems.Addf(call.Uses.Pos, "Input %s is required, but not provided while calling.", input.Name)
		}
	}
	for key, value := range call.With.Entries() {
		input := event.Input(key.Text())
		if input == nil {
			r.undefined("input", key, value, event.InputNames())
		} else if value.Constant() {
			if _, problem := input.Accept(value); problem != nil {
				r.problems.Add(*problem)
			}
		}
	}
}

func (r *resolver) checkSecrets(call *Call) {
	declared := call.Workflow.Event("workflow_call").Config.Get("secrets")
	for name, secret := range declared.Entries() {
		if secret.Get("required").True() && !call.InheritSecrets && !hasKey(call.Secrets, name.Text()) {
			r.problems.Addf(call.Uses.Pos, "Secret %s is required, but not provided while calling.", name.Text())
		}
	}
	for key, value := range call.Secrets.Entries() {
		if !hasKey(declared, key.Text()) {
			r.undefined("secret", key, value, declared.Value().Object().Keys())
		}
	}
}

func (r *resolver) undefined(what string, key, value *schema.Node, declared []string) {
	r.problems.Add(schema.Problem{
		Pos:     value.Pos,
		Message: fmt.Sprintf("Invalid %s, %s is not defined in the referenced workflow.", what, key.Text()),
		Hint:    suggest.Hint(key.Text(), declared),
	})
}

func hasKey(mapping *schema.Node, name string) bool {
	for key := range mapping.Entries() {
		if strings.EqualFold(key.Text(), name) {
			return true
		}
	}
	return false
}

// checkPermissions enforces that a call can only shrink permissions.
func (r *resolver) checkPermissions(caller *Job, limit *Permissions) {
	uses := caller.Call.Uses.Text()
	called := caller.Call.Workflow
	check := func(who string, wanted *Permissions) {
		if wanted == nil {
			return
		}
		if requested, allowed := wanted.beyond(limit); requested != nil {
			r.problems.Add(schema.Problem{
				Pos: caller.Pos,
				Message: fmt.Sprintf("Error calling workflow '%s'. The %s is requesting '%s', but is only allowed '%s'.",
					uses, who, strings.Join(requested, ", "), strings.Join(allowed, ", ")),
				Hint: "grant it under this job's 'permissions'",
			})
		}
	}
	check(fmt.Sprintf("workflow '%s'", uses), called.Permissions)
	for _, job := range called.Jobs {
		check(fmt.Sprintf("nested job '%s'", cmp.Or(job.Name.Text(), job.ID)), job.Permissions)
	}
}
