package runner

import (
	"baton/internal/source/actions"
	"baton/internal/source/git"
	"os"
	"runtime"
	"slices"
	"strings"
)

// credentials are the variables that hold Baton's own credentials, or lead to them.
var credentials = []string{"BATON_TOKEN", "BATON_TOKEN_FILE", "BATON_DATABASE", "BATON_OIDC_CLIENT_SECRET", actions.TokenVariable}

// jobPrefixes start the variables that a job gets. They would mislead a job when Baton itself runs in one.
var jobPrefixes = []string{"GITHUB_", "RUNNER_", "ACTIONS_", "INPUT_", "STATE_"}

// Environ returns what host jobs inherit, and what the runner's own programs get.
func (r *Runner) Environ() []string {
	return append(inheritable(r.config.Withheld), r.config.Settings.Env...)
}

// inheritable returns this process's environment, less the withheld variables, Baton's own credentials,
// and what would mislead a job when Baton itself runs in a job or in a git hook.
func inheritable(withheld map[string]string) []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		if secret, isWithheld := withheld[name]; isWithheld && secret == value {
			return true
		}
		if runtime.GOOS == "windows" {
			name = strings.ToUpper(name)
		}
		ofAJob := slices.ContainsFunc(jobPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		return ofAJob || slices.Contains(credentials, name) || git.IsGitOverride(name)
	})
}
