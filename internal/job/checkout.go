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
	// Standalone asks for a checkout that borrows no objects. It has Depth commits of history, or all if Depth is 0.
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

// checkouts stands in for actions/checkout.
type checkouts struct {
	source      Source
	facts       *jobFacts
	space       *workspace
	credentials *credentialFiles
}

// checkoutInputs are the inputs of a step that uses actions/checkout.
type checkoutInputs struct{ given *expr.Object }

func (in checkoutInputs) text(name string) string {
	return strings.TrimSpace(in.given.Get(name).String())
}

// isOn reads an input whose default is false.
func (in checkoutInputs) isOn(name string) bool { return isTrue(in.given.Get(name)) }

// isOff reads an input whose default is true.
func (in checkoutInputs) isOff(name string) bool { return strings.EqualFold(in.text(name), "false") }

// isUnsetOr reports whether an input is empty or has the given value.
func (in checkoutInputs) isUnsetOr(name, value string) bool {
	return in.text(name) == "" || strings.EqualFold(in.text(name), value)
}

// run checks out the run's own repository. It fails with NotServed if the real action must do the work.
func (c *checkouts) run(ctx context.Context, s *stage, given *expr.Object) error {
	in := checkoutInputs{given}
	if !in.isUnsetOr("repository", c.facts.fact("repository")) || !in.isUnsetOr("github-server-url", c.facts.fact("server_url")) {
		return NotServed("it is of another repository")
	}
	dir := c.space.absolute(in.text("path"))
	if _, inside := c.space.within(dir); !inside {
		return s.mistake(fmt.Sprintf("The checkout path '%s' is outside the workspace", in.text("path")), "")
	}
	request := c.requestOf(in)
	if request.Ref != "" && !in.isOn("allow-unsafe-pr-checkout") {
		if err := c.guardSecrets(s, request.Ref); err != nil {
			return err
		}
	}

	checkout, err := c.copyTo(ctx, dir, request, in)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return err
	}
	s.record.say("", fmt.Sprintf("Checked out %s at %.12s", cmp.Or(request.Ref, checkout.Of), checkout.Commit))
	s.outputs.SetString("ref", cmp.Or(in.text("ref"), c.facts.fact("ref")))
	s.outputs.SetString("commit", checkout.Commit)
	return nil
}

// requestOf says what to ask the source for. Where history can be borrowed, a checkout
// has all of it, so the inputs that only limit a fetch have nothing to do.
func (c *checkouts) requestOf(in checkoutInputs) CheckoutRequest {
	request := CheckoutRequest{
		Ref:            c.resolveRef(in.text("ref")),
		Submodules:     in.isOn("submodules") || strings.EqualFold(in.text("submodules"), "recursive"),
		Sparse:         in.text("sparse-checkout"),
		SparsePatterns: in.isOff("sparse-checkout-cone-mode"),
		LFS:            in.isOn("lfs"),
		Standalone:     c.space.layout.Detached,
	}
	if request.Standalone {
		// As in the real action, a depth that is no number counts as 0.
		request.Depth, _ = strconv.Atoi(cmp.Or(in.text("fetch-depth"), "1"))
	}
	return request
}

// copyTo gets a checkout from the source, and copies it to a folder of the sandbox.
func (c *checkouts) copyTo(ctx context.Context, dir string, request CheckoutRequest, in checkoutInputs) (Checkout, error) {
	checkout, err := c.source.Checkout(ctx, request)
	if err != nil {
		return Checkout{}, err
	}
	if !in.isOff("clean") {
		if err := c.space.box.Empty(dir); err != nil {
			return Checkout{}, err
		}
	}
	if err := c.space.box.CopyIn(ctx, checkout.Dir, dir); err != nil {
		return Checkout{}, err
	}
	token := cmp.Or(in.text("token"), c.facts.fact("token"))
	if c.facts.spec.Exact && token != "" && !in.isOff("persist-credentials") {
		if err := c.credentials.persist(dir, token); err != nil {
			return Checkout{}, err
		}
	}
	return checkout, nil
}

// resolveRef returns the ref to ask the source for, which is "" for any name of the commit that the run is about.
func (c *checkouts) resolveRef(ref string) string {
	fact := c.facts.fact
	if slices.Contains([]string{"", fact("ref"), fact("ref_name"), fact("sha")}, ref) {
		return ""
	}
	pull := "refs/pull/" + fact("event", "pull_request", "number")
	head := fact("event", "pull_request", "head", "sha")
	// A working tree stands for a pull request's head as well as its merge.
	if !c.facts.spec.Exact && slices.Contains([]string{head, fact("head_ref"), pull + "/head", pull + "/merge"}, ref) {
		return ""
	}
	if ref == pull+"/head" {
		return head
	}
	return ref
}

// guardSecrets objects to a checkout of another ref in a trusted run that a stranger has set off.
func (c *checkouts) guardSecrets(s *stage, ref string) error {
	if !c.facts.spec.Exact {
		return nil
	}
	fact := c.facts.fact
	var repository, branch, commit string
	switch fact("event_name") {
	case "pull_request_target":
		repository = fact("event", "pull_request", "head", "repo", "full_name")
		branch = fact("event", "pull_request", "head", "ref")
		commit = fact("event", "pull_request", "head", "sha")
	case "workflow_run":
		repository = fact("event", "workflow_run", "head_repository", "full_name")
		branch = fact("event", "workflow_run", "head_branch")
		commit = fact("event", "workflow_run", "head_sha")
	default:
		return nil
	}

	if !strings.EqualFold(repository, fact("repository")) {
		return NotServed("it may be a fork's code, in a run that has secrets") // The real action then decides.
	}
	// The real action takes what was pushed to Gitea's refs/for/ for the repository's own code, so this is refused here.
	if strings.HasPrefix(branch, "refs/") && (ref == commit || strings.HasPrefix(ref, "refs/pull/")) {
		return s.mistake(
			"This checkout is of a stranger's pull request, in a run that has secrets",
			"if no step runs its code, set allow-unsafe-pr-checkout: true",
		)
	}
	return nil
}
