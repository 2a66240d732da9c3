package docker

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/inject"
	"context"
	"path/filepath"
)

// adoption is a program of this machine in an image.
type adoption struct{ imageID, program string }

// toolsDir is the folder of the agent and Node, which containers mount.
func (e *Executor) toolsDir() string { return filepath.Join(e.host.WorkDir, "tools") }

// bundleOf places a program, with the libraries that it needs, in the folder that containers mount.
func (e *Executor) bundleOf(ctx context.Context, program, name string) (inject.Bundle, error) {
	return e.bundles.Do(ctx, program, func() (inject.Bundle, error) {
		return inject.Place(e.lifetime, program, name, e.toolsDir())
	})
}

// agentFor returns the words that start `baton agent` in an image.
func (e *Executor) agentFor(ctx context.Context, in image, log func(string)) ([]string, error) {
	program, static, err := inject.FindAgent(e.Agent, in.arch)
	if err != nil {
		return nil, err
	}
	if _, said := e.mentionedAgents.LoadOrStore(program, nil); !said && !static {
		log("This Baton is not a static build, so its libraries go into containers with it. CGO_ENABLED=0 builds one that is.")
	}
	bundle, err := e.bundleOf(ctx, program, "baton")
	if err != nil {
		return nil, err
	}
	return bundle.Agent(toolsMount), nil
}

// Adopt tries Node, the one program that jobs ask for, with the image's libraries and then with this machine's.
func (b *agentContainer) Adopt(ctx context.Context, program string) ([]string, error) {
	key := adoption{imageID: b.image.id, program: program}
	if known, ok := b.owner.adopted.Load(key); ok {
		words, _ := known.([]string)
		return words, nil
	}
	bundled, err := b.owner.bundleOf(ctx, program, "node")
	if err != nil {
		return nil, err
	}
	if words := bundled.Try(ctx, toolsMount, b.Start); words != nil {
		b.owner.adopted.Store(key, words)
		return words, nil
	}
	if err := sandbox.CancelledOr(ctx, b.gone(ctx)); err != nil {
		return nil, err
	}
	return nil, sandbox.ErrNotFound
}
