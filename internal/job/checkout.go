package job

import (
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// NotServed says why a checkout must be left to the real actions/checkout.
type NotServed string

func (n NotServed) Error() string { return string(n) }

// Source serves the run's own repository.
type Source interface {
	// Checkout returns a git checkout on the runner's machine, which is only read. It may fail with NotServed.
	Checkout(ctx context.Context, request CheckoutRequest) (Checkout, error)
}

// CheckoutRequest says which form of the repository a step wants.
type CheckoutRequest struct {
	// Ref is empty for what the run is about.
	Ref        string
	Submodules bool
	// Sparse holds the folders to check out, one per line; or, with SparsePatterns, gitignore patterns.
	Sparse         string
	SparsePatterns bool
	// LFS asks for the content of large files, rather than their pointers.
	LFS bool
	// Standalone asks for one that borrows no objects, with Depth commits of history or, for 0, all.
	Standalone bool
	Depth      int
}

// Checkout is a folder and the commit that it is at.
type Checkout struct {
	Dir, Commit string
	// Of says, for people, what the run is about.
	Of string
}

// IsCheckout reports whether a reference is to the one action that is built in.
func IsCheckout(ref workflow.Reference) bool {
	return ref.Place == workflow.InRepository && strings.EqualFold(ref.Repository, "actions/checkout") && ref.Path == ""
}

// checkout stands in for actions/checkout. Where history can be borrowed it brings it all, so
// the inputs that only limit a fetch have nothing to do.
func (s *stage) checkout(ctx context.Context, inputs *expr.Object) error {
	input := func(name string) string { return strings.TrimSpace(inputs.Get(name).String()) }
	isOwn := func(name, fact string) bool {
		return input(name) == "" || strings.EqualFold(input(name), s.github.Get(fact).String())
	}
	if !isOwn("repository", "repository") || !isOwn("github-server-url", "server_url") {
		return NotServed("it is of another repository")
	}
	dir := s.absolute(input("path"))
	if _, inside := s.inWorkspace(dir); !inside {
		return s.mistake(fmt.Sprintf("The checkout path '%s' is outside the workspace", input("path")), "")
	}
	request := CheckoutRequest{
		Submodules:     isTrue(inputs.Get("submodules")) || strings.EqualFold(input("submodules"), "recursive"),
		Sparse:         input("sparse-checkout"),
		SparsePatterns: strings.EqualFold(input("sparse-checkout-cone-mode"), "false"),
		LFS:            isTrue(inputs.Get("lfs")),
	}
	request.Standalone = s.layout.Detached
	if request.Standalone {
		request.Depth, _ = strconv.Atoi(cmp.Or(input("fetch-depth"), "1")) // as in the real action, anything else is 0
	}
	request.Ref = s.resolveRef(input("ref"))
	if request.Ref != "" && !isTrue(inputs.Get("allow-unsafe-pr-checkout")) {
		if err := s.guardSecrets(request.Ref); err != nil {
			return err
		}
	}
	checkout, err := s.Source.Checkout(ctx, request)
	if err == nil && !strings.EqualFold(input("clean"), "false") {
		err = s.sandbox.Empty(dir)
	}
	if err == nil {
		err = s.sandbox.CopyIn(ctx, checkout.Dir, dir)
	}
	if token := cmp.Or(input("token"), s.github.Get("token").String()); err == nil && s.spec.Exact && token != "" && !strings.EqualFold(input("persist-credentials"), "false") {
		err = s.persistCredentials(dir, token)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	s.record.say("", fmt.Sprintf("Checked out %s at %.12s", cmp.Or(request.Ref, checkout.Of), checkout.Commit))
	s.outputs.SetString("ref", cmp.Or(input("ref"), s.github.Get("ref").String())).SetString("commit", checkout.Commit)
	return nil
}

// resolveRef returns "" for a name of the commit that the run is about. A working tree stands for a pull request's head as well as its merge.
func (r *runner) resolveRef(ref string) string {
	fact := func(path ...string) string { return r.github.Value().At(path...).String() }
	pull, head := "refs/pull/"+fact("event", "pull_request", "number"), fact("event", "pull_request", "head", "sha")
	switch {
	case slices.Contains([]string{"", fact("ref"), fact("ref_name"), fact("sha")}, ref):
		return ""
	case !r.spec.Exact && slices.Contains([]string{head, fact("head_ref"), pull + "/head", pull + "/merge"}, ref):
		return ""
	case ref == pull+"/head":
		return head
	}
	return ref
}

// guardSecrets objects to a checkout of another ref in a trusted run that a stranger has set off.
func (s *stage) guardSecrets(ref string) error {
	event := s.github.Get("event")
	pull := event.At("pull_request", "head")
	run := event.At("workflow_run")
	head, privileged := map[string]struct{ repository, branch, commit expr.Value }{
		"pull_request_target": {pull.At("repo"), pull.At("ref"), pull.At("sha")},
		"workflow_run":        {run.At("head_repository"), run.At("head_branch"), run.At("head_sha")},
	}[s.github.Get("event_name").String()]
	switch {
	case !s.spec.Exact || !privileged:
	case !strings.EqualFold(head.repository.At("full_name").String(), s.github.Get("repository").String()):
		return NotServed("it may be a fork's code, in a run that has secrets") // which the real action then decides
	case strings.HasPrefix(head.branch.String(), "refs/") && (ref == head.commit.String() || strings.HasPrefix(ref, "refs/pull/")):
		// The real action takes what was pushed to Gitea's refs/for/ for the repository's own.
		return s.mistake("This checkout is of a stranger's pull request, in a run that has secrets", "if no step runs its code, set allow-unsafe-pr-checkout: true")
	}
	return nil
}
