package runner

import (
	"baton/internal/actionstore"
	"baton/internal/source"
	"os"
	"slices"
	"strings"
)

// Environ is what host jobs inherit: this process's environment, less the secrets that came from it,
// Baton's own tokens, and what would mislead a job when Baton itself runs in a job or a git hook.
func Environ(secrets map[string]string) []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		prefix, _, _ := strings.Cut(name, "_")
		secret, isSecret := secrets[name]
		return slices.Contains([]string{"GITHUB", "RUNNER", "ACTIONS", "INPUT", "STATE"}, prefix) && prefix != name ||
			name == "BATON_TOKEN" || name == actionstore.TokenVariable || source.IsGitOverride(name) || isSecret && secret == value
	})
}
