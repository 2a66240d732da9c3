package runner

import (
	"baton/internal/source/actions"
	"baton/internal/source/git"
	"os"
	"runtime"
	"slices"
	"strings"
)

// credentials are the variables that hold, or lead to, Baton's own.
var credentials = []string{"BATON_TOKEN", "BATON_TOKEN_FILE", "BATON_DATABASE", "BATON_OIDC_CLIENT_SECRET", actions.TokenVariable}

// Environ is what host jobs inherit: this process's environment, less the secrets that came from it,
// Baton's own credentials, and what would mislead a job when Baton itself runs in a job or a git hook.
func Environ(secrets map[string]string) []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		secret, isSecret := secrets[name]
		if runtime.GOOS == "windows" {
			name = strings.ToUpper(name)
		}
		prefix, _, _ := strings.Cut(name, "_")
		return slices.Contains([]string{"GITHUB", "RUNNER", "ACTIONS", "INPUT", "STATE"}, prefix) && prefix != name ||
			slices.Contains(credentials, name) || git.IsGitOverride(name) || isSecret && secret == value
	})
}
