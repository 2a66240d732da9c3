package daemon

import (
	"baton/internal/sandbox/docker"
	"baton/internal/sandbox/hookclient"
	"baton/internal/sandbox/host"
	"baton/internal/sandbox/kube"
	"errors"
)

// The functions in this file act on the job in a folder, whichever executor it has. The watchdog uses them too.

func withEngine(dir string, act func(*docker.Executor, string) error) error {
	engine := docker.New(docker.Config{}, &host.Executor{WorkDir: dir})
	return errors.Join(act(engine, dir), engine.Close())
}

// suspendContainers pauses a job's containers. It ends those of a container hook, which cannot pause them.
func suspendContainers(dir string) error {
	return errors.Join(withEngine(dir, (*docker.Executor).Suspend), kube.Stray(dir).Suspend(), hookclient.EndStrays(dir))
}

func resumeContainers(dir string) error {
	return errors.Join(withEngine(dir, (*docker.Executor).Resume), kube.Stray(dir).Resume())
}

func endStrays(dir string) error {
	host.EndStrays(dir)
	return errors.Join(withEngine(dir, (*docker.Executor).EndStrays), kube.Stray(dir).End(), hookclient.EndStrays(dir))
}

// removeJob removes a job's containers and its folder. If a container stays, so does the folder, which has the note of it.
func removeJob(dir string) error {
	if err := errors.Join(kube.Stray(dir).End(), hookclient.EndStrays(dir)); err != nil {
		return err
	}
	return withEngine(dir, (*docker.Executor).Recover)
}
