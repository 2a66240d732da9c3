package local

import (
	"baton/internal/job"
	"baton/internal/result"
	"baton/internal/source"
	"baton/internal/workflow"
	"context"
	"fmt"
	"os/exec"
)

// actions serves the actions of the run's own repository.
type actions struct{ snapshot *source.Snapshot }

func (a actions) Fetch(ctx context.Context, ref workflow.Reference) (string, error) {
	if ref.Place == workflow.InRepository {
		return "", &result.Fault{
			Cause:   result.CauseConfig,
			Message: fmt.Sprintf("The action %s is in another repository, and Baton does not fetch actions", ref),
			Advice:  "copy it into this repository and use it as $/path",
		}
	}
	checkout, err := a.snapshot.Checkout(ctx, job.CheckoutRequest{})
	return checkout.Dir, err
}

// nodeOnPath runs every JavaScript action with the user's own Node.
type nodeOnPath struct{}

func (nodeOnPath) Find(context.Context, string) (string, error) {
	path, err := exec.LookPath("node")
	if err != nil {
		return "", &result.Fault{Cause: result.CauseConfig, Message: "A JavaScript action needs Node, which is not on PATH", Advice: "install Node"}
	}
	return path, nil
}
