package job

import (
	"baton/internal/expr"
	"baton/internal/workflow"
	"cmp"
	"context"
	"fmt"
	"slices"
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

// checkout stands in for actions/checkout. It always brings all history and tags, so
// the inputs that only limit or authenticate a fetch have nothing to do.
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
	if !slices.Contains(s.ownRefs(), input("ref")) {
		request.Ref = input("ref")
	}
	checkout, err := s.Source.Checkout(ctx, request)
	if err == nil && !strings.EqualFold(input("clean"), "false") {
		err = s.sandbox.Empty(dir)
	}
	if err == nil {
		err = s.sandbox.CopyIn(ctx, checkout.Dir, dir)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	s.record.say("", fmt.Sprintf("Checked out %s at %.12s", cmp.Or(request.Ref, checkout.Of), checkout.Commit))
	s.outputs.SetString("ref", cmp.Or(input("ref"), s.github.Get("ref").String())).SetString("commit", checkout.Commit)
	return nil
}

// ownRefs lists the names under which a workflow may ask for the commit that the run is about.
func (r *runner) ownRefs() []string {
	github := r.github.Value()
	refs := []string{"", github.At("event", "pull_request", "head", "sha").String()}
	for _, fact := range []string{"ref", "ref_name", "head_ref", "sha"} {
		refs = append(refs, github.At(fact).String())
	}
	if number := github.At("event", "pull_request", "number").String(); number != "" {
		refs = append(refs, "refs/pull/"+number+"/head", "refs/pull/"+number+"/merge")
	}
	return refs
}
