package docker

import (
	"baton/internal/base/bytesize"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/moby/moby/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// progressInterval is how often the progress of a pull is logged.
const progressInterval = 3 * time.Second

// image is what Baton needs to know of an image that the engine has.
type image struct {
	name, id, arch, user            string
	entrypoint, command, healthTest []string
	// digest is the registry's, which is the same on every engine. An image that was built here has its id instead.
	digest string
	size   int64
}

// pullKey says which jobs may share a pull: those that want the same image, with the same login.
type pullKey struct{ name, platform, username, password string }

// lookUp describes an image that the engine has.
func (e *Executor) lookUp(ctx context.Context, name string) (image, error) {
	engine, err := e.engine()
	if err != nil {
		return image{}, err
	}
	found, err := engine.ImageInspect(ctx, name)
	if err != nil {
		return image{}, err
	}
	if found.Os != "linux" {
		return image{}, mistake("", "", "The image %s is for %s, and only Linux containers are supported", name, found.Os)
	}

	described := image{name: name, id: found.ID, arch: found.Architecture, digest: found.ID, size: found.Size}
	if len(found.RepoDigests) > 0 {
		described.digest = found.RepoDigests[0]
	}
	if config := found.Config; config != nil {
		described.entrypoint = config.Entrypoint
		described.command = config.Cmd
		described.user = config.User
		if config.Healthcheck != nil {
			described.healthTest = config.Healthcheck.Test
		}
	}
	return described, nil
}

// pull gets an image once for all the jobs that want it. The first of them sees the progress.
func (e *Executor) pull(ctx context.Context, key pullKey, log func(string)) (image, error) {
	named, err := reference.ParseNormalizedNamed(key.name)
	if err != nil {
		return image{}, mistake("", "", "'%s' is not the name of an image: %v", key.name, err)
	}
	return e.claim(e.pulls.Do(ctx, key, func() (image, error) {
		present, err := e.lookUp(e.lifetime, key.name)
		if err != nil && !cerrdefs.IsNotFound(err) {
			return image{}, err
		}
		suits := err == nil && (key.platform == "" || strings.Contains(key.platform+"/", "/"+present.arch+"/"))
		switch {
		case suits && (!e.Pull || e.Offline):
			return present, nil
		case e.Offline:
			return image{}, &result.Fault{
				Cause:   result.CauseNetwork,
				Message: fmt.Sprintf("The engine lacks the image %s, and Baton is offline", key.name),
				Advice:  "pull it while online",
			}
		}
		return e.bring(key.name, present.id, func() error { return e.pullPatiently(key, reference.Domain(named), log) })
	}))
}

// pullPatiently pulls an image, and pulls again after a failure of the network.
func (e *Executor) pullPatiently(key pullKey, registry string, log func(string)) error {
	options := client.ImagePullOptions{RegistryAuth: registryAuth(e.lifetime, registry, key.username, key.password)}
	if key.platform != "" {
		// The platform is OS[/ARCHITECTURE[/VARIANT]].
		parts := append(strings.Split(key.platform, "/"), "", "")
		options.Platforms = []ocispec.Platform{{OS: parts[0], Architecture: parts[1], Variant: parts[2]}}
	}
	log("Pulling " + key.name)
	for pulls := 1; ; pulls++ {
		err := e.pullOnce(key.name, options, log)
		what := "Cannot pull " + key.name
		switch {
		case err == nil || e.lifetime.Err() != nil:
			return err
		case cerrdefs.IsNotFound(err), cerrdefs.IsUnauthorized(err), cerrdefs.IsPermissionDenied(err),
			sandbox.IsPullRefused(err.Error()):
			const advice = "check its name; a private image needs 'credentials' or docker login"
			return mistake("", advice, "%s: %s", what, engineText(err))
		case strings.Contains(err.Error(), "no space left on device"), client.IsErrConnectionFailed(err):
			return engineFault(what, err)
		case pulls >= e.Policy.Tries:
			return &result.Fault{
				Cause:   result.CauseNetwork,
				Message: fmt.Sprintf("%s in %d attempts: %s", what, pulls, engineText(err)),
				Advice:  "check the engine's network and proxy settings",
			}
		}
		select {
		case <-e.lifetime.Done():
		case <-time.After(e.Policy.Pause(pulls)):
		}
	}
}

// pullOnce makes one pull, and gives it up only on silence. The layers that it completed stay for the next pull.
func (e *Executor) pullOnce(name string, options client.ImagePullOptions, log func(string)) error {
	stall := 10 * e.Policy.Stall // An engine is silent while it verifies a large layer.
	ctx, cancel := context.WithCancelCause(e.lifetime)
	defer cancel(nil)
	watchdog := time.AfterFunc(stall, func() { cancel(fmt.Errorf("no progress for %v", stall)) })
	defer watchdog.Stop()
	engine, err := e.engine()
	if err != nil {
		return err
	}
	response, err := engine.ImagePull(ctx, name, options)
	if err != nil {
		return sandbox.CancelledOr(ctx, err)
	}
	defer response.Close()

	received := map[string]int64{}
	reported := time.Now()
	for message, err := range response.JSONMessages(ctx) {
		watchdog.Reset(stall)
		switch {
		case err != nil:
			return sandbox.CancelledOr(ctx, err)
		case message.Error != nil:
			return errors.New(message.Error.Message)
		case message.Status == "Downloading" && message.Progress != nil:
			received[message.ID] = message.Progress.Current
		}
		if time.Since(reported) > progressInterval {
			var total int64
			for _, size := range received {
				total += size
			}
			log(fmt.Sprintf("Pulling %s: %s so far; %s", name, bytesize.Format(total), strings.ToLower(message.Status)))
			reported = time.Now()
		}
	}
	return nil
}
