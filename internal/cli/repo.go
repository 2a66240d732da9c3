package cli

import (
	"baton/internal/base/textfile"
	"baton/internal/protocol/restclient"
	"baton/internal/server/repos"
	"baton/internal/server/triggers"
	"cmp"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func repoCommand() *cobra.Command {
	list := listing[repos.Repository]{
		name:   "repositories",
		path:   fixedPath("/repos"),
		header: "NAME\tURL\tBRANCH\tPOLL\tPRIORITY\tFORGE\tPROBLEM",
		cells: func(r repos.Repository) []string {
			return []string{r.Name, r.URL, r.DefaultBranch, (time.Duration(r.PollSeconds) * time.Second).String(), fmt.Sprint(r.Priority), r.Forge, r.Problem}
		},
	}
	return group("repo", "Add and manage a server's repositories",
		addRepoCommand(), list.command(&cobra.Command{Use: "list", Short: "List the repositories"}), setRepoCommand(), deliveriesCommand(),
		onRepository(&cobra.Command{
			Use:   "sync OWNER/NAME",
			Short: "Look for pushes now",
		}, func(s session, path string) error {
			return s.call(http.MethodPost, path+"/sync", nil, nil)
		}),
		onRepository(&cobra.Command{
			Use:   "remove OWNER/NAME",
			Short: "Remove a repository, with its runs, secrets and caches",
		}, func(s session, path string) error {
			return tell(s.call(http.MethodDelete, path, nil, nil), "Removed %s.", s.args[0])
		}))
}

// onRepository completes a command whose first argument is one.
func onRepository(cmd *cobra.Command, act func(s session, path string) error) *cobra.Command {
	return clientCommand(cmd, func(s session) error {
		path, err := repositoryPath(restclient.V1, s.args[0])
		if err != nil {
			return err
		}
		return act(s, path)
	})
}

// repoFlags adds those of a repository's settings, and returns what reads the ones that were given.
func repoFlags(cmd *cobra.Command) func(gitURL string) (triggers.Settings, error) {
	flags := cmd.Flags()
	poll := flags.Duration("poll", triggers.DefaultPoll, "time between looks for pushes; 0 for only on 'baton repo sync'")
	priority := flags.Int16("priority", 0, "its jobs go before those of every repository with a lower `NUMBER`")
	public := choice{"nothing", []string{"nothing", "runs", "logs"}}
	flags.Var(&public, "public", "what its web pages show without signing in")
	shares := flags.Bool("share-actions", false, "let the server's other repositories use its actions and workflows")
	credentials := flags.String("credentials-file", "", "`FILE` with a token, or USER:PASSWORD, for an http(s) URL")
	forge := flags.String("forge", "", "take webhooks from the forge of this `NAME`, or none, and show checks there")
	forks := choice{"approve", []string{"approve", "run", "ignore"}}
	permissions := choice{"read", []string{"read", "write"}}
	flags.Var(&forks, "forks", "what becomes of a fork's pull request")
	flags.Var(&permissions, "default-permissions", "those of a GITHUB_TOKEN whose workflow sets none")
	return func(gitURL string) (s triggers.Settings, err error) {
		if *poll < 0 || poll.Seconds() > math.MaxUint16 {
			return s, usagef("--poll must be from 0 to 18h")
		}
		if flags.Changed("poll") {
			s.PollSeconds = new(uint16(math.Ceil(poll.Seconds())))
		}
		if flags.Changed("priority") {
			s.Priority = priority
		}
		if flags.Changed("public") {
			s.Public = new(repos.Exposure(public.value))
		}
		if flags.Changed("forge") {
			s.Forge = new(map[bool]string{true: *forge}[*forge != "none"])
		}
		if flags.Changed("forks") {
			s.Forks = new(repos.ForkPolicy(forks.value))
		}
		if flags.Changed("default-permissions") {
			s.DefaultPermissions = &permissions.value
		}
		if flags.Changed("share-actions") {
			s.SharesActions = shares
		}
		s.URL = &gitURL
		if gitURL == "" {
			s.URL = nil
		} else if exists(gitURL) {
			gitURL, err = filepath.Abs(gitURL)
		}
		if *credentials != "" && err == nil {
			s.Credentials = new("")
			*s.Credentials, err = textfile.Read(*credentials, 1<<20)
		}
		return s, err
	}
}

func addRepoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add OWNER/NAME [GIT_URL]",
		Short: "Mirror a repository, and run its workflows from now on",
		Long: `Mirror a repository, and run its workflows from now on. What it holds already starts no runs.
GIT_URL is anything that git on the server can fetch: https, ssh, or a folder. With --forge
it can be left out, and OWNER/NAME must be the name that the repository has there.`,
	}
	settings := repoFlags(cmd)
	return onRepository(cmd, func(s session, _ string) error {
		if len(s.args) < 2 && !cmd.Flags().Changed("forge") {
			return usagef("expected: baton repo add OWNER/NAME GIT_URL, or --forge NAME in place of GIT_URL")
		}
		in, err := settings(append(s.args, "")[1])
		var added repos.Repository
		in.Name = s.args[0]
		if err == nil {
			err = s.call(http.MethodPost, restclient.V1+"/repos", in, &added)
		}
		return tell(err, "Added %s. Push to it, or start a workflow with 'baton dispatch'.", added.Name)
	})
}

func setRepoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "set OWNER/NAME", Short: "Change a repository's settings"}
	settings := repoFlags(cmd)
	gitURL := cmd.Flags().String("url", "", "fetch from `GIT_URL`")
	return onRepository(cmd, func(s session, path string) error {
		in, err := settings(*gitURL)
		if err != nil || in == (triggers.Settings{}) {
			return cmp.Or(err, usagef("name a setting to change; see 'baton repo set --help'"))
		}
		return s.call(http.MethodPatch, path, in, nil)
	})
}

func environmentCommand() *cobra.Command {
	var rules repos.Rules
	set := &cobra.Command{Use: "set OWNER/NAME ENVIRONMENT", Short: "Create an environment, or replace all of its rules"}
	flags := set.Flags()
	flags.BoolVar(&rules.RequiresApproval, "require-approval", false, "its jobs wait for 'baton runs approve'")
	flags.StringSliceVar(&rules.Reviewers, "reviewers", nil, "require the approval of one of these tokens, by `NAMES`")
	flags.BoolVar(&rules.PreventSelfReview, "prevent-self-review", false, "require the approval of someone who did not dispatch or re-run it")
	flags.StringSliceVar(&rules.Branches, "branches", nil, "only branches that match these `GLOBS`, and --tags, may deploy")
	flags.StringSliceVar(&rules.Tags, "tags", nil, "only tags that match these `GLOBS`, and --branches, may deploy")
	list := listing[repos.Environment]{
		name:   "environments",
		header: "NAME\tAPPROVAL\tBRANCHES\tTAGS",
		path: func(s session) (string, url.Values, error) {
			path, err := repositoryPath(restclient.V1, s.args[0])
			return path + "/environments", nil, err
		},
		cells: func(e repos.Environment) []string {
			approval := "none"
			absent := "none"
			if e.RequiresApproval {
				approval = cmp.Or(strings.Join(e.Reviewers, ", "), "any writer") + map[bool]string{true: ", but not the starter"}[e.PreventSelfReview]
			}
			if len(e.Branches)+len(e.Tags) == 0 {
				absent = "all"
			}
			return []string{e.Name, approval, cmp.Or(strings.Join(e.Branches, ", "), absent), cmp.Or(strings.Join(e.Tags, ", "), absent)}
		},
	}
	return group("environment", "Protect deployments with approvals and branch rules",
		onRepository(set, func(s session, path string) error {
			return s.call(http.MethodPut, path+"/environments/"+restclient.Escape(s.args[1]), rules, nil)
		}),
		list.command(&cobra.Command{Use: "list OWNER/NAME", Short: "List a repository's environments"}),
		onRepository(&cobra.Command{
			Use:   "remove OWNER/NAME ENVIRONMENT",
			Short: "Remove an environment, with its secrets and variables",
		}, func(s session, path string) error {
			return s.call(http.MethodDelete, path+"/environments/"+restclient.Escape(s.args[1]), nil, nil)
		}))
}
