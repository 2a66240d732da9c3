package docker

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/registry"
)

// registryAuth encodes a workflow's credentials or, without any, those of `docker login`. With neither the pull is anonymous.
func registryAuth(ctx context.Context, server, username, password string) string {
	if server == "docker.io" {
		server = "https://index.docker.io/v1/"
	}
	if password == "" {
		username, password = storedLogin(ctx, server)
	}
	config := registry.AuthConfig{ServerAddress: server, Username: username, Password: password}
	if username == "<token>" { // a credential helper's mark for an identity token
		config = registry.AuthConfig{ServerAddress: server, IdentityToken: password}
	}
	encoded, err := authconfig.Encode(config)
	if password == "" || err != nil {
		return ""
	}
	return encoded
}

func storedLogin(ctx context.Context, server string) (username, password string) {
	home, _ := os.UserHomeDir()
	data, _ := os.ReadFile(filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker")), "config.json"))
	var config struct {
		Auths       map[string]struct{ Auth string }
		CredsStore  string
		CredHelpers map[string]string
	}
	_ = json.Unmarshal(data, &config) // without it there is no login
	if helper := cmp.Or(config.CredHelpers[server], config.CredsStore); helper != "" {
		cmd := exec.CommandContext(ctx, "docker-credential-"+helper, "get")
		cmd.Stdin = strings.NewReader(server)
		var login struct{ Username, Secret string }
		if out, err := cmd.Output(); err == nil && json.Unmarshal(out, &login) == nil {
			return login.Username, login.Secret
		}
	}
	pair, _ := base64.StdEncoding.DecodeString(config.Auths[server].Auth)
	username, password, _ = strings.Cut(string(pair), ":")
	return username, password
}
