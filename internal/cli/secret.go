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
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// scopeFlag adds --environment, and returns what finds the route of the secrets or variables that a command is about.
func scopeFlag(cmd *cobra.Command, kind secrets.Kind) func(s session) (string, error) {
	environment := cmd.Flags().StringP("environment", "e", "", "those of the repository's `ENVIRONMENT`")
	return func(s session) (string, error) {
		scope := s.args[0]
		path, err := repositoryPath(restclient.V1, scope)
		switch {
		case *environment != "":
			path += "/environments/" + restclient.Escape(*environment)
		case git.ValidName(scope + "/name"):
			path = restclient.V1 + "/owners/" + scope
			err = nil
		}
		return path + "/" + string(kind), err
	}
}

func valuesCommand(kind secrets.Kind) *cobra.Command {
	thing := strings.TrimSuffix(string(kind), "s")
	list := &cobra.Command{Use: "list OWNER[/NAME]", Short: "List the " + string(kind)}
	remove := &cobra.Command{Use: "remove OWNER[/NAME] KEY", Short: "Remove a " + thing}
	listed := scopeFlag(list, kind)
	removed := scopeFlag(remove, kind)
	entries := listing[secrets.Entry]{
		name:   string(kind),
		header: "KEY\tUPDATED" + map[secrets.Kind]string{secrets.Variables: "\tVALUE"}[kind],
		path: func(s session) (string, url.Values, error) {
			path, err := listed(s)
			return path, nil, err
		},
		cells: func(e secrets.Entry) []string {
			return []string{e.Name, formatTime(e.Updated.Time), *cmp.Or(e.Value, new(""))}
		},
	}
	return group(thing, "Manage the "+string(kind)+" of owners, repositories and environments",
		setValueCommand(kind), entries.command(list), clientCommand(remove, func(s session) error {
			path, err := removed(s)
			if err = cmp.Or(err, checkValue(s.args[1], "")); err != nil {
				return err
			}
			return s.call(http.MethodDelete, path+"/"+s.args[1], nil, nil)
		}))
}

func checkValue(key, value string) error {
	if err := secrets.Check(key, value); err != nil {
		return usageError{err}
	}
	return nil
}

func setValueCommand(kind secrets.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "set OWNER[/NAME] [KEY] [VALUE]",
		Short:   "Set a variable, from the argument or from standard input",
		Example: "  baton variable set acme/models CUDA_VERSION 12.8\n  baton variable set acme --file ci.env",
	}
	if kind == secrets.Secrets {
		cmd.Use = "set OWNER[/NAME] [KEY]"
		cmd.Short = "Set a secret, from standard input; it can never be read back"
		cmd.Example = "  baton secret set acme/models HF_TOKEN < token.txt\n  baton secret set acme/models PYPI_TOKEN --environment release\n  baton secret set acme --file secrets.env"
	}
	scope := scopeFlag(cmd, kind)
	file := values{}
	cmd.Flags().StringArrayVar(&file.files, "file", nil, "set each KEY=value line of `FILE`, in place of one KEY")
	return clientCommand(cmd, func(s session) error {
		path, err := scope(s)
		if err != nil || (len(s.args) > 1) == (file.files != nil) {
			return cmp.Or(err, usagef("name either a KEY or a --file"))
		}
		all, err := file.read(func(path string) string { return path })
		if len(s.args) == 3 {
			all[s.args[1]] = s.args[2]
		} else if len(s.args) == 2 {
			err = checkValue(s.args[1], "")
			if err == nil {
				all[s.args[1]], err = readValue(kind)
			}
		}
		keys := slices.Sorted(maps.Keys(all))
		for _, key := range keys { // so that a bad one stops all
			err = cmp.Or(err, checkValue(key, all[key]))
		}
		for _, key := range keys {
			if err == nil {
				err = s.call(http.MethodPut, path+"/"+key, api.Value{Value: new(all[key])}, nil)
			}
		}
		if owner := strings.ToLower(s.args[0]) + "/"; strings.Count(owner, "/") == 1 && err == nil {
			known, listErr := restclient.List[repos.Repository](s.ctx, s.Endpoint, restclient.V1+"/repos", "repositories", nil, 0)
			if !slices.ContainsFunc(known, func(r repos.Repository) bool { return strings.HasPrefix(r.Key(), owner) }) {
				_ = tell(listErr, "The server has no repository of '%s' yet.", s.args[0]) // it is only a hint
			}
		}
		return tell(err, "Set %s.", cmp.Or(strings.ToUpper(strings.Join(keys, ", ")), "nothing"))
	})
}

// readValue drops the line breaks at the end, which `echo` and editors add.
func readValue(kind secrets.Kind) (text string, err error) {
	if in := int(os.Stdin.Fd()); term.IsTerminal(in) {
		fmt.Fprint(os.Stderr, "Value, on one line (it is not shown): ")
		typed, readErr := term.ReadPassword(in)
		fmt.Fprintln(os.Stderr)
		text = string(typed)
		err = readErr
	} else {
		text, err = textfile.Prefix(os.Stdin, 2*secrets.MaxValue)
	}
	text = strings.TrimRight(text, "\r\n")
	if text == "" && err == nil {
		err = usagef("standard input is empty, and should hold the %s", strings.TrimSuffix(string(kind), "s"))
	}
	return text, err
}
