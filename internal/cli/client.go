package cli

import (
	"baton/internal/protocol/restclient"
	"baton/internal/source/git"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// session is one command's use of a server.
type session struct {
	endpoint restclient.Endpoint
	ctx      context.Context
	args     []string
}

// clientCommand completes a command that talks to the server.
func clientCommand(cmd *cobra.Command, act func(s session) error) *cobra.Command {
	cmd.Args = argsAsInUse
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		endpoint, err := restclient.FromEnvironment()
		if err != nil {
			return err
		}
		return failed(act(session{endpoint: endpoint, ctx: cmd.Context(), args: args}))
	}
	return cmd
}

// argsAsInUse checks the arguments against the words after the first in the command's Use. Those in brackets may be left out.
func argsAsInUse(cmd *cobra.Command, args []string) error {
	words := strings.Fields(cmd.Use)[1:]
	tooFew := len(args) < len(words) && !strings.HasPrefix(words[len(args)], "[")
	if tooFew || len(args) > len(words) {
		return fmt.Errorf("expected: %s %s", cmd.Parent().CommandPath(), cmd.Use)
	}
	return nil
}

// onRepository completes a client command whose first argument is a repository.
// Act gets the repository's route under one of the API's prefixes.
func onRepository(cmd *cobra.Command, prefix string, act func(s session, route string) error) *cobra.Command {
	return clientCommand(cmd, func(s session) error {
		route, err := repositoryRoute(prefix, s.args[0])
		if err != nil {
			return err
		}
		return act(s, route)
	})
}

func (s session) call(method, route string, in, out any) error {
	return s.endpoint.Call(s.ctx, method, route, in, out)
}

// change makes a call whose answer does not matter. If it succeeds, the message goes to standard error.
func (s session) change(method, route string, in any, message string) error {
	if err := s.call(method, route, in, nil); err != nil {
		return err
	}
	tell("%s", message)
	return nil
}

// repositoryRoute returns the route of a repository under one of the API's prefixes.
func repositoryRoute(prefix, name string) (string, error) {
	if err := checkRepositoryName(name); err != nil {
		return "", err
	}
	return prefix + "/repos/" + name, nil
}

func checkRepositoryName(name string) error {
	if !git.ValidName(name) {
		return usagef("a repository's name has the form OWNER/NAME")
	}
	return nil
}

// hasServerToken reports whether the environment is set up for a server.
func hasServerToken() bool {
	return os.Getenv(restclient.TokenVariable) != "" || os.Getenv("BATON_TOKEN_FILE") != ""
}

// listing is a command that prints one of the server's lists.
type listing[T any] struct {
	// The table's name is also the member of the server's answer that holds the list.
	table table[T]
	route func(s session) (string, error)
	// limit may be nil.
	limit *int
}

// fixedRoute is for a list among Baton's own routes.
func fixedRoute(route string) func(session) (string, error) {
	return func(session) (string, error) { return restclient.V1 + route, nil }
}

// routeInRepository is for a list of the repository that the command's first argument names.
func routeInRepository(prefix, list string) func(session) (string, error) {
	return func(s session) (string, error) {
		route, err := repositoryRoute(prefix, s.args[0])
		if err != nil {
			return "", err
		}
		return route + list, nil
	}
}

func (l listing[T]) command(cmd *cobra.Command) *cobra.Command {
	format := formatFlag(cmd, "text", "json")
	return clientCommand(cmd, func(s session) error {
		route, err := l.route(s)
		if err != nil {
			return err
		}
		limit := 0
		if l.limit != nil {
			limit = *l.limit
		}
		things, err := restclient.List[T](s.ctx, s.endpoint, route, l.table.name, nil, limit)
		if err != nil {
			return err
		}
		return l.table.print(format, things, "No "+l.table.name+".")
	})
}
