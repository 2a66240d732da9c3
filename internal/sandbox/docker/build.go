package docker

import (
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"
	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

// build makes the image of a Dockerfile, once for all the jobs whose context has the same content.
func (e *Executor) build(ctx context.Context, dockerfile string, log func(string)) (image, error) {
	dir, base := filepath.Split(dockerfile)
	skip, err := ignored(dir, base)
	if err != nil {
		return image{}, err
	}
	tag, err := tagFor(dir, base, skip)
	if err != nil {
		return image{}, err
	}
	return e.claim(e.builds.Do(ctx, tag, func() (image, error) {
		if present, err := e.lookUp(e.lifetime, tag); err == nil && !e.Pull {
			return present, nil
		}
		log("Building the action's " + base)
		options := client.ImageBuildOptions{
			Tags:        []string{tag},
			Dockerfile:  base,
			PullParent:  e.Pull && !e.Offline,
			Remove:      true,
			ForceRemove: true,
			AuthConfigs: buildLogins(e.lifetime, dockerfile),
		}
		return e.bring(tag, "", func() error { return e.runBuild(dir, options, skip, log) })
	}))
}

// ignored returns the test of whether .dockerignore leaves a file out of the build's context.
func ignored(dir, dockerfile string) (func(name string) bool, error) {
	const invalid = "The action's .dockerignore is invalid: %v"
	text, _ := os.ReadFile(filepath.Join(dir, ".dockerignore")) // Most actions have none.
	patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
	if err != nil {
		return nil, mistake("", "", invalid, err)
	}
	matcher, err := patternmatcher.New(patterns)
	if err != nil {
		return nil, mistake("", "", invalid, err)
	}
	return func(name string) bool {
		matches, _ := matcher.MatchesOrParentMatches(name)
		return matches && name != dockerfile
	}, nil
}

// tagFor names an image after its context's content, whatever its files' times are.
func tagFor(dir, dockerfile string, skip func(string) bool) (string, error) {
	hash := sha256.New()
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || skip(name) {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		target, _ := os.Readlink(filepath.Join(dir, name))
		fmt.Fprintln(hash, name, info.Mode(), target)
		if !info.Mode().IsRegular() {
			return nil
		}
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		defer file.Close()
		size, err := io.Copy(hash, file)
		if err != nil {
			return err
		}
		fmt.Fprintln(hash, size, dockerfile)
		return nil
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("baton-action:%.12x", hash.Sum(nil)), nil
}

// runBuild sends dir to the engine as the build's context, and logs the build's output until it ends.
func (e *Executor) runBuild(dir string, options client.ImageBuildOptions, skip func(string) bool, log func(string)) error {
	engine, err := e.engine()
	if err != nil {
		return err
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { _ = writer.CloseWithError(filetree.Pack(writer, dir, skip)) }() // The goroutine ends when reader is closed.
	response, err := engine.ImageBuild(e.lifetime, reader, options)
	if err != nil {
		return mistake("", "", "Cannot build the action's %s: %s", options.Dockerfile, engineText(err))
	}
	defer response.Body.Close()

	var last []string
	messages := json.NewDecoder(response.Body)
	for {
		var message jsonstream.Message
		err := messages.Decode(&message)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return engineFault("The build broke off", err)
		case message.Error != nil:
			return buildFault(options.Dockerfile, message.Error.Message, last)
		case strings.TrimSpace(message.Stream) != "":
			log(message.Stream)
			last = append(last[max(len(last)+1-evidenceLines, 0):], strings.TrimSpace(message.Stream))
		}
	}
}

// buildFault gives a failed build its cause. The last line of its output tells whether it was pulling a base image.
func buildFault(dockerfile, reason string, lastLines []string) *result.Fault {
	fault := &result.Fault{
		Cause:    result.CauseCode,
		Message:  fmt.Sprintf("Building the action's %s failed: %s", dockerfile, reason),
		Evidence: lastLines,
	}
	pulling := len(lastLines) > 0 && strings.Contains(lastLines[len(lastLines)-1], " : FROM ")
	switch {
	case pulling && sandbox.IsPullRefused(fault.Message):
		fault.Cause = result.CauseConfig
		fault.Advice = "check the base image's name; a private one needs docker login"
	case pulling:
		fault.Cause = result.CauseNetwork
	}
	return fault
}
