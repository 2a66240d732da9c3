package cli

import (
	"baton/internal/base/logs"
	"baton/internal/protocol/restclient"
	"baton/internal/source/git"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// session is one command's use of a server.
type session struct {
	restclient.Endpoint
	ctx  context.Context
	args []string
}

// usageError is a mistake that a client command finds in its own arguments.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// clientCommand completes a command that talks to the server. The words after the first in its Use are its arguments.
func clientCommand(cmd *cobra.Command, act func(s session) error) *cobra.Command {
	words := strings.Fields(cmd.Use)[1:]
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > len(words) || len(args) < len(words) && !strings.HasPrefix(words[len(args)], "[") {
			return fmt.Errorf("expected: %s %s", cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		endpoint, err := restclient.FromEnvironment()
		if err != nil {
			return err
		}
		err = act(session{endpoint, cmd.Context(), args})
		if _, mistake := errors.AsType[usageError](err); mistake {
			return err
		}
		return failed(err)
	}
	return cmd
}

func (s session) call(method, path string, in, out any) error {
	return s.Call(s.ctx, method, path, in, out)
}

// tell says, on standard error, what a change has done.
func tell(err error, format string, args ...any) error {
	if err == nil {
		fmt.Fprintln(os.Stderr, logs.OneLine(fmt.Sprintf(format, args...)))
	}
	return err
}

// repositoryPath returns the route of a repository under one of the API's prefixes.
func repositoryPath(prefix, name string) (string, error) {
	if !git.ValidName(name) {
		return "", usagef("a repository's name has the form OWNER/NAME")
	}
	return prefix + "/repos/" + name, nil
}

// listing is a command that prints one of the server's lists.
type listing[T any] struct {
	name, header string
	cells        func(T) []string
	// path also gives the query. Limit may be nil.
	path  func(s session) (string, url.Values, error)
	limit *int
}

func fixedPath(path string) func(session) (string, url.Values, error) {
	return func(session) (string, url.Values, error) { return restclient.V1 + path, nil, nil }
}

func (l listing[T]) command(cmd *cobra.Command) *cobra.Command {
	format := formatFlag(cmd, "text", "json")
	return clientCommand(cmd, func(s session) error {
		path, query, err := l.path(s)
		limit := 0
		if l.limit != nil {
			limit = *l.limit
		}
		var things []T
		if err == nil {
			things, err = restclient.List[T](s.ctx, s.Endpoint, path, l.name, query, limit)
		}
		if err != nil {
			return err
		}
		return printList(format, l.name, things, "No "+l.name+".", l.header, l.cells)
	})
}
