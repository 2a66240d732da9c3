package docker

import (
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"baton/internal/sandbox/agent"
	"cmp"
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

// noteUse is written before anything is made, for whoever must clean up after this run.
func (e *Executor) noteUse(imageID string) {
	if _, noted := e.used.LoadOrStore(imageID, true); noted {
		return
	}
	if file, err := os.OpenFile(filepath.Join(e.host.WorkDir, usedFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		fmt.Fprintln(file, imageID)
		_ = file.Close() // without it only a killed run is not cleaned up after
	}
}

func (e *Executor) removeContainer(id string) error {
	ctx, stop := cleanupContext()
	defer stop()
	engine, err := e.engine()
	if err == nil {
		_, err = engine.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	}
	if cerrdefs.IsNotFound(err) || cerrdefs.IsConflict(err) { // someone else has removed it, or is doing so
		return nil
	}
	return err
}

func (e *Executor) removeNetwork(name string) error {
	ctx, stop := cleanupContext()
	defer stop()
	engine, err := e.engine()
	if err == nil {
		_, err = engine.NetworkRemove(ctx, name, client.NetworkRemoveOptions{})
	}
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// Recover removes the containers, networks and files of a run whose Baton was killed.
func (e *Executor) Recover(workDir string) error {
	if err := e.EndStrays(workDir); err != nil {
		if _, unreachable := errors.AsType[*result.Fault](err); unreachable {
			return nil // the folder stays, for a run that has the engine
		}
		return err
	}
	return e.removeFolder(workDir, workDir)
}

// eachContainer acts on those of the run in workDir, without touching the engine if the run has not.
func (e *Executor) eachContainer(workDir string, act func(context.Context, *client.Client, container.Summary) error) (used bool, err error) {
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
	ctx, stop := cleanupContext()
	defer stop()
	engine, _ := e.engine() // which has answered
	networks, listErr := engine.NetworkList(ctx, client.NetworkListOptions{Filters: ownedBy(workDir)})
	for _, n := range networks.Items {
		err = errors.Join(err, e.removeNetwork(n.ID))
	}
	return errors.Join(err, listErr)
}

// Suspend pauses the containers of the run in workDir, and removes one that cannot be paused.
func (e *Executor) Suspend(workDir string) error {
	_, err := e.eachContainer(workDir, func(ctx context.Context, engine *client.Client, c container.Summary) (err error) {
		if c.State == container.StateRunning {
			if _, err = engine.ContainerPause(ctx, c.ID, client.ContainerPauseOptions{}); err != nil {
				err = e.removeContainer(c.ID)
			}
		}
		return err
	})
	return err
}

// Resume undoes Suspend.
func (e *Executor) Resume(workDir string) error {
	_, err := e.eachContainer(workDir, func(ctx context.Context, engine *client.Client, c container.Summary) (err error) {
		if c.State == container.StatePaused {
			_, err = engine.ContainerUnpause(ctx, c.ID, client.ContainerUnpauseOptions{})
		}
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
		if err != nil {
			err = cmp.Or(e.wipe(id, dir), filetree.Remove(dir))
		}
	}
	return err
}

func (e *Executor) wipe(imageID, dir string) error {
	ctx, stop := cleanupContext()
	defer stop()
	c := &blueprint{}
	engine, err := e.engine()
	if err == nil {
		c.image, err = e.lookUp(ctx, imageID)
	}
	if err == nil {
		c.Config.Entrypoint, err = e.agentFor(ctx, c.image, func(string) {})
	}
	if err != nil {
		return err
	}
	c.Config.Cmd = []string{agent.ModeWipe, workMount}
	c.Config.User = "0"
	c.Host.NetworkMode = "none"
	c.mount(dir, workMount, false)
	c.mount(e.toolsDir(), toolsMount, true)
	id, err := e.create(ctx, c)
	if err != nil {
		return err
	}
	err = e.start(ctx, id)
	if err == nil {
		ended := engine.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
		select {
		case <-ended.Result:
		case err = <-ended.Error:
		}
	}
	return errors.Join(err, e.removeContainer(id))
}
