package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/download"
	"baton/internal/local/history"
	"baton/internal/source/actions"
	"baton/internal/source/git"
	"baton/internal/source/quota"
	"baton/internal/workflow/expr"
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
)

const defaultGitHub = "https://github.com"

// originFlags say which GitHub a run belongs to, and where its actions come from.
type originFlags struct {
	instance string
	origin   string
	// mapped has the values of --local-repository.
	mapped  []string
	offline bool
	quota   bytesize.Size
	// offlineErr is what is wrong with BATON_OFFLINE.
	offlineErr error
	// quiet is set while a live tree has the terminal.
	quiet atomic.Bool
}

func (f *originFlags) register(cmd *cobra.Command) {
	f.registerSource(cmd)
	cmd.Flags().StringArrayVar(&f.mapped, "local-repository", nil,
		"use a folder in place of an action's repository, as `OWNER/REPO[@REF]=DIR`")
}

// registerSource adds the flags that a server has too.
func (f *originFlags) registerSource(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.instance, "github-instance", "github.com", "`HOST` or URL of the GitHub that the repository is on")
	flags.StringVar(&f.origin, "actions-origin", "", "`URL` to fetch actions from, if not that GitHub ($BATON_ACTIONS_ORIGIN)")
}

// registerOffline adds --offline, for a command that can do without the network.
func (f *originFlags) registerOffline(cmd *cobra.Command) {
	text := cmp.Or(os.Getenv("BATON_OFFLINE"), "0")
	offline, err := strconv.ParseBool(text)
	if err != nil {
		f.offlineErr = fmt.Errorf("BATON_OFFLINE: expected 1, true, 0 or false, not '%s'", text)
	}
	cmd.Flags().BoolVar(&f.offline, "offline", offline, "fetch no action and no Node; use what is stored ($BATON_OFFLINE)")
}

// registerQuota adds --action-quota, for a command that removes unused actions.
func (f *originFlags) registerQuota(cmd *cobra.Command) {
	f.quota = quota.DefaultActions
	cmd.Flags().Var(&f.quota, "action-quota", "most that fetched actions may take; 0 keeps them all")
}

func (f *originFlags) server() (*url.URL, error) {
	return parseURL("--github-instance", f.instance)
}

// store opens the action store of local runs.
func (f *originFlags) store(secrets map[string]string) (*actions.Store, error) {
	home, err := history.Home()
	if err != nil {
		return nil, err
	}
	config, err := f.config(home, secrets)
	if err != nil {
		return nil, err
	}
	return actions.New(config), nil
}

// config describes the action store under a folder.
func (f *originFlags) config(home string, secrets map[string]string) (actions.Config, error) {
	origin, err := f.actionsOrigin(secrets)
	if err != nil {
		return actions.Config{}, err
	}
	policy, err := downloadPolicy()
	if err != nil {
		return actions.Config{}, err
	}
	if f.offlineErr != nil {
		return actions.Config{}, f.offlineErr
	}
	folders, err := parseLocalRepositories(f.mapped)
	if err != nil {
		return actions.Config{}, err
	}

	policy.Waiting = func(line string) {
		if !f.quiet.Load() {
			tell("baton: %s", line)
		}
	}
	return actions.Config{
		Dir:     filepath.Join(home, "actions"),
		Policy:  policy,
		Quota:   int64(f.quota),
		Offline: f.offline,
		Local:   folders,
		Origin:  origin,
	}, nil
}

// actionsOrigin returns where actions are fetched from. The secret GITHUB_TOKEN goes to its own GitHub only, never to a mirror.
func (f *originFlags) actionsOrigin(secrets map[string]string) (actions.Origin, error) {
	server, err := f.server()
	if err != nil {
		return actions.Origin{}, err
	}
	origin, err := parseURL("--actions-origin", cmp.Or(f.origin, os.Getenv("BATON_ACTIONS_ORIGIN"), f.instance))
	if err != nil {
		return actions.Origin{}, err
	}
	token := os.Getenv(actions.TokenVariable)
	if token == "" && *origin == *server {
		token = expr.ObjectOf(secrets).Get("GITHUB_TOKEN").String()
	}
	return actions.Origin{URL: origin, Token: strings.TrimSpace(token)}, nil
}

// parseLocalRepositories returns the folder for each OWNER/REPO[@REF], whose repository it puts in lower case.
func parseLocalRepositories(pairs []string) (map[string]string, error) {
	folders := map[string]string{}
	for _, pair := range pairs {
		uses, dir, _ := strings.Cut(pair, "=")
		repository, _, _ := strings.Cut(uses, "@")
		info, err := os.Stat(dir)
		if err != nil || !info.IsDir() || !git.ValidName(repository) {
			return nil, fmt.Errorf("--local-repository %s: expected OWNER/REPO[@REF]=DIR, with a folder that exists", pair)
		}
		folder, err := filepath.Abs(dir)
		if err != nil {
			return nil, fmt.Errorf("--local-repository %s: %w", pair, err)
		}
		atRef := uses[len(repository):]
		folders[strings.ToLower(repository)+atRef] = folder
	}
	return folders, nil
}

// downloadPolicy reads BATON_STALL_TIMEOUT, and scales the pause before a download is tried again along with it.
func downloadPolicy() (download.Policy, error) {
	policy := download.DefaultPolicy()
	text := os.Getenv("BATON_STALL_TIMEOUT")
	if text == "" {
		return policy, nil
	}
	stall, err := time.ParseDuration(text)
	if err != nil || stall <= 0 {
		return download.Policy{}, fmt.Errorf("BATON_STALL_TIMEOUT: expected a duration such as 90s, not '%s'", text)
	}
	pausesPerStall := int64(policy.Stall / policy.Backoff)
	policy.Stall = stall
	policy.Backoff = stall / time.Duration(pausesPerStall)
	return policy, nil
}
