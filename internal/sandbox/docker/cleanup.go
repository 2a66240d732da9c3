package docker

import (
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"baton/internal/sandbox/agent"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

const (
	// ownerLabel holds the work folder of the run that made a container or a network.
	ownerLabel = "dev.baton.work-dir"
	// usedFile, in a work folder, says that its run used the engine, and lists the images.
	usedFile = "images"
)

func (e *Executor) labels() map[string]string {
	return map[string]string{ownerLabel: e.host.WorkDir}
}

// noteUse records that this run uses the engine, and an image unless imageID is empty.
// It is called before anything is made, for whoever must clean up after this run.
func (e *Executor) noteUse(imageID string) {
	if _, noted := e.usedImages.LoadOrStore(imageID, true); noted {
		return
	}
	file, err := os.OpenFile(filepath.Join(e.host.WorkDir, usedFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return // The note matters only if this run is killed.
	}
	fmt.Fprintln(file, imageID)
	_ = file.Close()
}

func (e *Executor) removeContainer(id string) error {
	ctx, stop := cleanupContext()
	defer stop()
	engine, err := e.engine()
	if err != nil {
		return err
	}
	_, err = engine.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if cerrdefs.IsNotFound(err) || cerrdefs.IsConflict(err) { // Someone else has removed it, or is doing so.
		return nil
	}
	return err
}

func (e *Executor) removeNetwork(name string) error {
	ctx, stop := cleanupContext()
	defer stop()
	engine, err := e.engine()
	if err != nil {
		return err
	}
	_, err = engine.NetworkRemove(ctx, name, client.NetworkRemoveOptions{})
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// Recover removes the containers, networks and files of a run whose Baton was killed.
func (e *Executor) Recover(workDir string) error {
	if err := e.EndStrays(workDir); err != nil {
		if _, unreachable := errors.AsType[*result.Fault](err); unreachable {
			return nil // The folder stays, for a run that can reach the engine.
		}
		return err
	}
	return e.removeFolder(workDir, workDir)
}

// containerAction does something to one container.
type containerAction func(context.Context, *client.Client, container.Summary) error

// eachContainer acts on every container of the run in workDir, whatever fails. It reports whether the run used the engine
// and that engine can be reached. If the run did not use it, neither does eachContainer.
func (e *Executor) eachContainer(workDir string, act containerAction) (used bool, err error) {
	if _, err := os.Stat(filepath.Join(workDir, usedFile)); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	ctx, stop := cleanupContext()
	defer stop()
	engine, err := e.engine()
	if err != nil {
		return false, err
	}
	containers, err := engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: ownedBy(workDir)})
	if err != nil {
		return true, fmt.Errorf("list the run's containers: %w", err)
	}
	for _, c := range containers.Items {
		err = errors.Join(err, act(ctx, engine, c))
	}
	return true, err
}

func ownedBy(workDir string) client.Filters {
	return client.Filters{}.Add("label", ownerLabel+"="+workDir)
}

// EndStrays removes the containers and networks of the run in workDir.
func (e *Executor) EndStrays(workDir string) error {
	used, err := e.eachContainer(workDir, func(_ context.Context, _ *client.Client, c container.Summary) error {
		return e.removeContainer(c.ID)
	})
	if !used {
		return err
	}
	return errors.Join(err, e.removeNetworks(workDir))
}

// removeNetworks removes every network of the run in workDir, whatever fails.
func (e *Executor) removeNetworks(workDir string) error {
	ctx, stop := cleanupContext()
	defer stop()
	engine, err := e.engine()
	if err != nil {
		return err
	}
	networks, err := engine.NetworkList(ctx, client.NetworkListOptions{Filters: ownedBy(workDir)})
	if err != nil {
		return fmt.Errorf("list the run's networks: %w", err)
	}
	for _, n := range networks.Items {
		err = errors.Join(err, e.removeNetwork(n.ID))
	}
	return err
}

// Suspend pauses the containers of the run in workDir, and removes one that cannot be paused.
func (e *Executor) Suspend(workDir string) error {
	_, err := e.eachContainer(workDir, func(ctx context.Context, engine *client.Client, c container.Summary) error {
		if c.State != container.StateRunning {
			return nil
		}
		if _, err := engine.ContainerPause(ctx, c.ID, client.ContainerPauseOptions{}); err != nil {
			return e.removeContainer(c.ID)
		}
		return nil
	})
	return err
}

// Resume undoes Suspend.
func (e *Executor) Resume(workDir string) error {
	_, err := e.eachContainer(workDir, func(ctx context.Context, engine *client.Client, c container.Summary) error {
		if c.State != container.StatePaused {
			return nil
		}
		_, err := engine.ContainerUnpause(ctx, c.ID, client.ContainerUnpauseOptions{})
		return err
	})
	return err
}

// removeFolder deletes a folder of the run in workDir. What a container left there as
// root, only root can delete: the agent does, in any image that the run used.
func (e *Executor) removeFolder(workDir, dir string) error {
	used, _ := os.ReadFile(filepath.Join(workDir, usedFile))
	err := filetree.Remove(dir)
	for id := range strings.FieldsSeq(string(used)) {
		if err == nil {
			break
		}
		// Even a wipe that fails may have removed a part of what was in the way.
		wipeErr := e.wipe(id, dir)
		err = filetree.Remove(dir)
		if wipeErr != nil {
			err = wipeErr
		}
	}
	return err
}

// wipe empties a folder as root, in a container of an image.
func (e *Executor) wipe(imageID, dir string) error {
	ctx, stop := cleanupContext()
	defer stop()
	found, err := e.lookUp(ctx, imageID)
	if err != nil {
		return err
	}
	words, err := e.agentFor(ctx, found, func(string) {})
	if err != nil {
		return err
	}

	c := &blueprint{image: found}
	c.options.Config.Entrypoint = words
	c.options.Config.Cmd = []string{agent.ModeWipe, workMount}
	c.options.Config.User = "0"
	c.options.Host.NetworkMode = "none"
	c.mount(dir, workMount, false)
	c.mount(e.toolsDir(), toolsMount, true)
	id, err := e.create(ctx, c)
	if err != nil {
		return err
	}
	return errors.Join(e.startAndWait(ctx, id), e.removeContainer(id))
}

// startAndWait starts a container, and returns when it has ended.
func (e *Executor) startAndWait(ctx context.Context, id string) error {
	engine, err := e.engine()
	if err != nil {
		return err
	}
	if err := e.start(ctx, id); err != nil {
		return err
	}
	ended := engine.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
	select {
	case <-ended.Result:
		return nil
	case err := <-ended.Error:
		return err
	}
}
