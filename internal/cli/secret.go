package cli

import (
	"baton/internal/base/textfile"
	"baton/internal/protocol/restclient"
	"baton/internal/server/api"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/source/git"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// valuesCommand returns `baton secret` or `baton variable`.
func valuesCommand(kind secrets.Kind) *cobra.Command {
	return group(singular(kind), "Manage the "+string(kind)+" of owners, repositories and environments",
		setValueCommand(kind), listValuesCommand(kind), removeValueCommand(kind))
}

func singular(kind secrets.Kind) string { return strings.TrimSuffix(string(kind), "s") }

// isOwner reports whether the first argument of a command is OWNER alone, and not OWNER/NAME.
func isOwner(scope string) bool { return git.ValidName(scope + "/name") }

// scopeFlag adds --environment. The function that it returns finds the route of the values that the command is about.
func scopeFlag(cmd *cobra.Command, kind secrets.Kind) func(s session) (string, error) {
	environment := cmd.Flags().StringP("environment", "e", "", "those of the repository's `ENVIRONMENT`")
	return func(s session) (string, error) {
		scope := s.args[0]
		if *environment == "" && isOwner(scope) {
			return restclient.V1 + "/owners/" + scope + "/" + string(kind), nil
		}
		route, err := repositoryRoute(restclient.V1, scope)
		if err != nil {
			return "", err
		}
		if *environment != "" {
			route = environmentRoute(route, *environment)
		}
		return route + "/" + string(kind), nil
	}
}

func listValuesCommand(kind secrets.Kind) *cobra.Command {
	cmd := &cobra.Command{Use: "list OWNER[/NAME]", Short: "List the " + string(kind)}
	entries := table[secrets.Entry]{
		name:   string(kind),
		header: "KEY\tUPDATED",
		cells: func(e secrets.Entry) []string {
			value := ""
			if e.Value != nil {
				value = *e.Value
			}
			return []string{e.Name, formatTime(e.Updated.Time), value}
		},
	}
	if kind == secrets.Variables {
		entries.header += "\tVALUE"
	}
	return listing[secrets.Entry]{table: entries, route: scopeFlag(cmd, kind)}.command(cmd)
}

func removeValueCommand(kind secrets.Kind) *cobra.Command {
	cmd := &cobra.Command{Use: "remove OWNER[/NAME] KEY", Short: "Remove a " + singular(kind)}
	scope := scopeFlag(cmd, kind)
	return clientCommand(cmd, func(s session) error {
		route, err := scope(s)
		if err != nil {
			return err
		}
		key := s.args[1]
		if err := checkValue(key, ""); err != nil {
			return err
		}
		return s.call(http.MethodDelete, route+"/"+key, nil, nil)
	})
}

func checkValue(key, value string) error {
	if err := secrets.Check(key, value); err != nil {
		return usageError{err}
	}
	return nil
}

func setValueCommand(kind secrets.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set OWNER[/NAME] [KEY] [VALUE]",
		Short: "Set a variable, from the argument or from standard input",
		Example: `  baton variable set acme/models CUDA_VERSION 12.8
  baton variable set acme --file ci.env`,
	}
	if kind == secrets.Secrets {
		cmd.Use = "set OWNER[/NAME] [KEY]"
		cmd.Short = "Set a secret, from standard input; it can never be read back"
		cmd.Example = `  baton secret set acme/models HF_TOKEN < token.txt
  baton secret set acme/models PYPI_TOKEN --environment release
  baton secret set acme --file secrets.env`
	}
	scope := scopeFlag(cmd, kind)
	files := cmd.Flags().StringArray("file", nil, "set each KEY=value line of `FILE`, in place of one KEY")

	return clientCommand(cmd, func(s session) error {
		route, err := scope(s)
		if err != nil {
			return err
		}
		given, err := valuesToSet(kind, s.args[1:], *files)
		if err != nil {
			return err
		}

		keys := slices.Sorted(maps.Keys(given))
		for _, key := range keys { // All are checked first, so that a bad one stops all.
			if err := checkValue(key, given[key]); err != nil {
				return err
			}
		}
		for _, key := range keys {
			if err := s.call(http.MethodPut, route+"/"+key, api.Value{Value: new(given[key])}, nil); err != nil {
				return err
			}
		}

		if isOwner(s.args[0]) {
			warnOfUnknownOwner(s, s.args[0])
		}
		tell("Set %s.", cmp.Or(strings.ToUpper(strings.Join(keys, ", ")), "nothing"))
		return nil
	})
}

// valuesToSet returns the values in the files, or else the one that the arguments KEY and VALUE give.
// Without VALUE, it comes from standard input.
func valuesToSet(kind secrets.Kind, args, files []string) (map[string]string, error) {
	if (len(args) > 0) == (len(files) > 0) {
		return nil, usagef("name either a KEY or a --file")
	}
	if len(files) > 0 {
		return (&values{files: files}).read(asGiven)
	}
	key := args[0]
	if len(args) == 2 {
		return map[string]string{key: args[1]}, nil
	}

	if err := checkValue(key, ""); err != nil { // Nobody should type a value for a key that will be refused.
		return nil, err
	}
	text, err := readValue()
	if err != nil {
		return nil, err
	}
	text = strings.TrimRight(text, "\r\n") // `echo` and editors add line breaks.
	if text == "" {
		return nil, usagef("standard input is empty, and should hold the %s", singular(kind))
	}
	return map[string]string{key: text}, nil
}

// readValue reads standard input. On a terminal, it reads one line and does not show it.
func readValue() (string, error) {
	in := int(os.Stdin.Fd())
	if !term.IsTerminal(in) {
		return textfile.Prefix(os.Stdin, 2*secrets.MaxValue)
	}
	fmt.Fprint(os.Stderr, "Value, on one line (it is not shown): ")
	defer fmt.Fprintln(os.Stderr)
	typed, err := term.ReadPassword(in)
	return string(typed), err
}

// warnOfUnknownOwner points at what may be a typing mistake. It is only a hint, so it says nothing if it cannot tell.
func warnOfUnknownOwner(s session, owner string) {
	known, err := listRepositories(s.ctx, s.endpoint)
	if err != nil {
		return
	}
	isOwned := func(r repos.Repository) bool { return strings.HasPrefix(r.Key(), strings.ToLower(owner)+"/") }
	if !slices.ContainsFunc(known, isOwned) {
		tell("The server has no repository of '%s' yet.", owner)
	}
}
