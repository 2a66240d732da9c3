package docker

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/registry"
)

// login returns a workflow's credentials or, without any, those of `docker login`.
func login(ctx context.Context, server, username, password string) (config registry.AuthConfig, found bool) {
	if server == "docker.io" {
		server = "https://index.docker.io/v1/"
	}
	if password == "" {
		username, password = storedLogin(ctx, server)
	}
	// This name is a credential helper's mark for an identity token.
	if username == "<token>" {
		return registry.AuthConfig{ServerAddress: server, IdentityToken: password}, true
	}
	return registry.AuthConfig{ServerAddress: server, Username: username, Password: password}, password != ""
}

// registryAuth returns the encoded login for a pull, or "" for an anonymous pull.
func registryAuth(ctx context.Context, server, username, password string) string {
	config, found := login(ctx, server, username, password)
	if !found {
		return ""
	}
	encoded, _ := authconfig.Encode(config) // Strings always encode.
	return encoded
}

// buildLogins returns the stored logins for the registries that a Dockerfile's FROM lines name.
func buildLogins(ctx context.Context, dockerfile string) map[string]registry.AuthConfig {
	logins := map[string]registry.AuthConfig{}
	text, _ := os.ReadFile(dockerfile) // The build reports a Dockerfile that cannot be read.
	const (
		keyword   = `(?im)^\s*FROM\s+`
		options   = `(?:--\S+\s+)*`      // An example is --platform=linux/arm64.
		imageName = `([^\s$@]*[^\s$@:])` // The name ends before a variable or a digest.
	)
	for _, from := range regexp.MustCompile(keyword+options+imageName).FindAllStringSubmatch(string(text), -1) {
		named, err := reference.ParseNormalizedNamed(from[1])
		if err != nil {
			continue
		}
		if config, found := login(ctx, reference.Domain(named), "", ""); found {
			logins[config.ServerAddress] = config
		}
	}
	return logins
}

// storedLogin returns what `docker login` has stored for a registry, with a credential helper or in its own file.
func storedLogin(ctx context.Context, server string) (username, password string) {
	home, _ := os.UserHomeDir()
	configDir := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))
	data, _ := os.ReadFile(filepath.Join(configDir, "config.json"))
	var config struct {
		Auths       map[string]struct{ Auth string }
		CredsStore  string
		CredHelpers map[string]string
	}
	_ = json.Unmarshal(data, &config) // Without a readable file there is no login.
	if helper := cmp.Or(config.CredHelpers[server], config.CredsStore); helper != "" {
		cmd := exec.CommandContext(ctx, "docker-credential-"+helper, "get")
		cmd.Stdin = strings.NewReader(server)
		cmd.WaitDelay = time.Second // A child of the helper must not keep the job waiting.
		var login struct{ Username, Secret string }
		if out, _ := cmd.Output(); json.Unmarshal(out, &login) == nil && login.Secret != "" {
			return login.Username, login.Secret
		}
	}
	pair, _ := base64.StdEncoding.DecodeString(config.Auths[server].Auth)
	username, password, _ = strings.Cut(string(pair), ":")
	return username, password
}
