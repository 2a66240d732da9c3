package cli

import (
	"baton/internal/base/textfile"
	"baton/internal/protocol/restclient"
	"baton/internal/server/repos"
	"context"
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
)

func repoCommand() *cobra.Command {
	return group("repo", "Add and manage a server's repositories",
		addRepoCommand(), listReposCommand(), setRepoCommand(), syncRepoCommand(), removeRepoCommand(),
		deliveriesCommand(), retryDeliveryCommand(), dropDeliveryCommand())
}

func listRepositories(ctx context.Context, endpoint restclient.Endpoint) ([]repos.Repository, error) {
	return restclient.List[repos.Repository](ctx, endpoint, restclient.V1+"/repos", "repositories", nil, 0)
}

func listReposCommand() *cobra.Command {
	return listing[repos.Repository]{
		route: fixedRoute("/repos"),
		table: table[repos.Repository]{
			name:   "repositories",
			header: "NAME\tURL\tBRANCH\tPOLL\tPRIORITY\tFORGE\tPROBLEM",
			cells: func(r repos.Repository) []string {
				poll := time.Duration(r.PollSeconds) * time.Second
				forge := r.Forge
				if r.NameAtForge != "" {
					forge += " (as " + r.NameAtForge + ")"
				}
				return []string{r.Name, r.URL, r.DefaultBranch, poll.String(), fmt.Sprint(r.Priority), forge, r.Problem}
			},
		},
	}.command(&cobra.Command{Use: "list", Short: "List the repositories"})
}

func syncRepoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "sync OWNER/NAME", Short: "Look for pushes now"}
	return onRepository(cmd, restclient.V1, func(s session, route string) error {
		return s.call(http.MethodPost, route+"/sync", nil, nil)
	})
}

func removeRepoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "remove OWNER/NAME", Short: "Remove a repository, with its runs, secrets and caches"}
	return onRepository(cmd, restclient.V1, func(s session, route string) error {
		return s.change(http.MethodDelete, route, nil, fmt.Sprintf("Removed %s.", s.args[0]))
	})
}

// repoFlags are a repository's settings.
type repoFlags struct {
	poll            time.Duration
	priority        int16
	public          choice
	sharesActions   bool
	credentialsFile string
	forge           string
	forks           choice
	permissions     choice
}

func (f *repoFlags) register(cmd *cobra.Command) {
	f.public = oneOf("nothing", "runs", "logs")
	f.forks = oneOf("approve", "run", "ignore")
	f.permissions = oneOf("read", "write")
	flags := cmd.Flags()
	flags.DurationVar(&f.poll, "poll", repos.DefaultPoll, "time between looks for pushes; 0 for only on 'baton repo sync'")
	flags.Int16Var(&f.priority, "priority", 0, "its jobs go before those of every repository with a lower `NUMBER`")
	flags.Var(&f.public, "public", "what its web pages show without signing in")
	flags.BoolVar(&f.sharesActions, "share-actions", false, "let the server's other repositories use its actions and workflows")
	flags.StringVar(&f.credentialsFile, "credentials-file", "", "`FILE` with a token, or USER:PASSWORD, for an http(s) URL")
	flags.StringVar(&f.forge, "forge", "", "take webhooks from the forge of this `NAME`, or none, and show checks there")
	flags.Var(&f.forks, "forks", "what becomes of a fork's pull request")
	flags.Var(&f.permissions, "default-permissions", "those of a GITHUB_TOKEN whose workflow sets none")
}

// settings returns the settings that were given, and leaves the others nil. GitURL may be empty.
func (f *repoFlags) settings(cmd *cobra.Command, gitURL string) (repos.Settings, error) {
	var s repos.Settings
	if f.poll < 0 || f.poll.Seconds() > math.MaxUint16 {
		return s, usagef("--poll must be from 0 to 18h")
	}

	given := cmd.Flags().Changed
	if given("poll") {
		s.PollSeconds = new(uint16(math.Ceil(f.poll.Seconds())))
	}
	if given("priority") {
		s.Priority = &f.priority
	}
	if given("public") {
		s.Public = new(repos.Exposure(f.public.value))
	}
	if given("forge") {
		s.Forge = &f.forge
	}
	if f.forge == "none" {
		s.Forge = new("")
	}
	if given("forks") {
		s.Forks = new(repos.ForkPolicy(f.forks.value))
	}
	if given("default-permissions") {
		s.DefaultPermissions = &f.permissions.value
	}
	if given("share-actions") {
		s.SharesActions = &f.sharesActions
	}

	if gitURL != "" {
		s.URL = &gitURL
	}
	if exists(gitURL) { // The server does not share this working folder.
		folder, err := filepath.Abs(gitURL)
		if err != nil {
			return s, err
		}
		s.URL = &folder
	}
	if f.credentialsFile != "" {
		credentials, err := textfile.Read(f.credentialsFile, maxCredentialFile)
		if err != nil {
			return s, err
		}
		s.Credentials = &credentials
	}
	return s, nil
}

func addRepoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add OWNER/NAME [GIT_URL]",
		Short: "Mirror a repository, and run its workflows from now on",
		Long: `Mirror a repository, and run its workflows from now on. What it holds already starts no runs.
GIT_URL is anything that git on the server can fetch: https, ssh, or a folder. With --forge
it can be left out, and OWNER/NAME must be the name that the repository has there.`,
	}
	var f repoFlags
	f.register(cmd)
	return onRepository(cmd, restclient.V1, func(s session, _ string) error {
		if len(s.args) < 2 && !cmd.Flags().Changed("forge") {
			return usagef("expected: baton repo add OWNER/NAME GIT_URL, or --forge NAME in place of GIT_URL")
		}
		settings, err := f.settings(cmd, optionalArg(s.args, 1))
		if err != nil {
			return err
		}
		settings.Name = s.args[0]

		var added repos.Repository
		if err := s.call(http.MethodPost, restclient.V1+"/repos", settings, &added); err != nil {
			return err
		}
		tell("Added %s. Push to it, or start a workflow with 'baton dispatch'.", added.Name)
		return nil
	})
}

func setRepoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "set OWNER/NAME", Short: "Change a repository's settings"}
	var f repoFlags
	f.register(cmd)
	gitURL := cmd.Flags().String("url", "", "fetch from `GIT_URL`")
	return onRepository(cmd, restclient.V1, func(s session, route string) error {
		settings, err := f.settings(cmd, *gitURL)
		if err != nil {
			return err
		}
		if settings == (repos.Settings{}) {
			return usagef("name a setting to change; see 'baton repo set --help'")
		}
		return s.call(http.MethodPatch, route, settings, nil)
	})
}
