package cli

import (
	"baton/internal/base/download"
	"baton/internal/base/logs"
	"baton/internal/job"
	"baton/internal/local/history"
	"baton/internal/source/actions"
	"baton/internal/source/git"
	"baton/internal/source/node"
	"baton/internal/workflow/expr"
	"cmp"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
)

// originFlags say which GitHub a run belongs to, and where its actions come from.
type originFlags struct {
	instance, origin string
	mapped           []string
	offline          bool
	// offlineErr is what is wrong with BATON_OFFLINE.
	offlineErr error
	// quiet is set while a live tree has the terminal.
	quiet atomic.Bool
}

func (f *originFlags) register(cmd *cobra.Command) {
	f.registerSource(cmd)
	cmd.Flags().StringArrayVar(&f.mapped, "local-repository", nil, "use a folder in place of an action's repository, as `OWNER/REPO[@REF]=DIR`")
}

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

func parseURL(flag, text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	parsed, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.User != nil || parsed.RawQuery != "" {
		return nil, fmt.Errorf("%s: expected a host or an http(s) URL, without credentials", flag)
	}
	return parsed, nil
}

func (f *originFlags) server() (*url.URL, error) {
	return parseURL("--github-instance", f.instance)
}

// store opens the action store of local runs.
func (f *originFlags) store(secrets map[string]string) (*actions.Store, error) {
	home, homeErr := history.Home()
	config, err := f.config(home, secrets)
	if err = cmp.Or(homeErr, err); err != nil {
		return nil, err
	}
	return actions.New(config), nil
}

// config describes the store under a folder. The secret GITHUB_TOKEN goes to its own GitHub only, never to a mirror.
func (f *originFlags) config(home string, secrets map[string]string) (actions.Config, error) {
	server, serverErr := f.server()
	origin, originErr := parseURL("--actions-origin", cmp.Or(f.origin, os.Getenv("BATON_ACTIONS_ORIGIN"), f.instance))
	policy, policyErr := downloadPolicy()
	if err := cmp.Or(serverErr, originErr, policyErr, f.offlineErr); err != nil {
		return actions.Config{}, err
	}
	policy.Waiting = func(line string) {
		if !f.quiet.Load() {
			fmt.Fprintln(os.Stderr, "baton:", logs.OneLine(line))
		}
	}
	config := actions.Config{
		Dir:     filepath.Join(home, "actions"),
		Policy:  policy,
		Offline: f.offline,
		Local:   map[string]string{},
		Origin:  actions.Origin{URL: origin, Token: os.Getenv(actions.TokenVariable)},
	}
	if *origin == *server {
		config.Origin.Token = cmp.Or(config.Origin.Token, expr.ObjectOf(secrets).Get("GITHUB_TOKEN").String())
	}
	config.Origin.Token = strings.TrimSpace(config.Origin.Token)
	for _, pair := range f.mapped {
		uses, dir, _ := strings.Cut(pair, "=")
		repository, _, _ := strings.Cut(uses, "@")
		absolute, _ := filepath.Abs(dir)
		if info, err := os.Stat(dir); err != nil || !info.IsDir() || !git.ValidName(repository) {
			return config, fmt.Errorf("--local-repository %s: expected OWNER/REPO[@REF]=DIR, with a folder that exists", pair)
		}
		config.Local[strings.ToLower(repository)+uses[len(repository):]] = absolute
	}
	return config, nil
}

// downloadPolicy scales the pauses between attempts along with the time that counts as a stall.
func downloadPolicy() (download.Policy, error) {
	policy := download.DefaultPolicy()
	if text := os.Getenv("BATON_STALL_TIMEOUT"); text != "" {
		stall, err := time.ParseDuration(text)
		if err != nil || stall <= 0 {
			return policy, fmt.Errorf("BATON_STALL_TIMEOUT: expected a duration such as 90s, not '%s'", text)
		}
		policy.Stall, policy.Backoff = stall, stall/(policy.Stall/policy.Backoff)
	}
	return policy, nil
}

// nodeFlags say where Node comes from.
type nodeFlags struct {
	programs []string
	mirror   string
}

func (f *nodeFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.programs, "node", nil, "run the actions for a version of Node with this program, as `MAJOR=PATH` ($BATON_NODE)")
	cmd.Flags().StringVar(&f.mirror, "node-mirror", "", "`URL` to download Node from ($BATON_NODE_MIRROR; default "+node.OfficialMirror+")")
}

// config lacks its Policy, which is the action store's.
func (f *nodeFlags) config(offline bool) (node.Config, error) {
	mirror, err := parseURL("--node-mirror", cmp.Or(f.mirror, os.Getenv("BATON_NODE_MIRROR"), node.OfficialMirror))
	if err != nil {
		return node.Config{}, err
	}
	config := node.Config{Programs: map[int]string{}, Mirror: mirror.String(), Offline: offline}
	for _, pair := range append(strings.FieldsFunc(os.Getenv("BATON_NODE"), func(r rune) bool { return r == ',' }), f.programs...) {
		version, name, _ := strings.Cut(pair, "=")
		major, versionErr := strconv.Atoi(strings.TrimPrefix(version, "node"))
		program, lookErr := exec.LookPath(name)
		program, absErr := filepath.Abs(program)
		if cmp.Or(versionErr, lookErr, absErr) != nil {
			return config, fmt.Errorf("--node %s: expected MAJOR=PATH, with a program that exists", pair)
		}
		if major != job.CurrentNode && major != job.RetiredNode {
			return config, fmt.Errorf("--node %s: actions run on Node %d or %d only; use %[2]d=PATH to run them with this program", pair, job.CurrentNode, job.RetiredNode)
		}
		config.Programs[major] = program
	}
	return config, nil
}
