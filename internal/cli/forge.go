package cli

import (
	"baton/internal/base/textfile"
	"baton/internal/protocol/restclient"
	"baton/internal/server/api"
	"baton/internal/server/forges"
	"baton/internal/server/repos"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func forgeCommand() *cobra.Command {
	return group("forge", "Connect a server to GitHub, Gitea or Forgejo",
		createAppCommand(), setForgeCommand(), listForgesCommand(), removeForgeCommand())
}

func forgeRoute(name string) string { return restclient.V1 + "/forges/" + restclient.Escape(name) }

func listForgesCommand() *cobra.Command {
	return listing[api.ConnectedForge]{
		route: fixedRoute("/forges"),
		table: table[api.ConnectedForge]{
			name:   "forges",
			header: "NAME\tKIND\tURL\tCAUGHT UP\tUNSENT\tPROBLEM",
			cells: func(f api.ConnectedForge) []string {
				return []string{f.Name, string(f.Kind), f.URL, formatTime(f.CaughtUp.Time), fmt.Sprint(f.Unsent), f.Problem}
			},
		},
	}.command(&cobra.Command{Use: "list", Short: "List the forges, and how many checks each is behind"})
}

func removeForgeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "remove NAME", Short: "Forget a forge that no repository uses"}
	return clientCommand(cmd, func(s session) error {
		message := fmt.Sprintf("Removed %s. Delete its App or its webhooks there too.", s.args[0])
		return s.change(http.MethodDelete, forgeRoute(s.args[0]), nil, message)
	})
}

func createAppCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create-app NAME",
		Short:   "Print a link that makes a GitHub App, and connects it as the forge NAME",
		Example: "  baton forge create-app github --org acme",
	}
	var app forges.NewApp
	cmd.Flags().StringVar(&app.Organization, "org", "", "the `ORGANIZATION` that is to own the App (default: your own account)")
	cmd.Flags().StringVar(&app.URL, "url", defaultGitHub, "`URL` of the GitHub")
	return clientCommand(cmd, func(s session) error {
		name := s.args[0]
		var link api.Link
		if err := s.call(http.MethodPost, forgeRoute(name)+"/app", app, &link); err != nil {
			return err
		}
		fmt.Println(link.URL)
		tell("Open that link within an hour, and keep it to yourself. Then run 'baton repo add OWNER/NAME --forge %s'.", name)
		return nil
	})
}

// forgeFlags are a forge's settings. Its credentials come in files, which keeps them off the command line.
type forgeFlags struct {
	kind              choice
	url               string
	appID             int64
	tokenFile         string
	privateKeyFile    string
	webhookSecretFile string
}

func setForgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Connect with a token or an existing App, or change a forge's credentials",
		Long: `Connect with a token or an existing GitHub App, or change a forge's credentials.
Unless you give a secret for its webhooks, a new forge gets one, which is printed once.`,
		Example: `  baton forge set github --token-file token.txt
  baton forge set gitea --kind gitea --url https://git.example.com --token-file token.txt
  baton forge set github --app-id 123456 --private-key-file app.pem --webhook-secret-file secret.txt`,
	}
	f := forgeFlags{kind: choice{allowed: []string{"github", "gitea"}}}
	flags := cmd.Flags()
	flags.Var(&f.kind, "kind", "gitea is also for Forgejo (default github)")
	flags.StringVar(&f.url, "url", "", "`URL` of the forge (default https://github.com)")
	flags.Int64Var(&f.appID, "app-id", 0, "a GitHub App's `NUMBER`")
	flags.StringVar(&f.tokenFile, "token-file", "", "`FILE` with a token that can read the repositories and set commit statuses")
	flags.StringVar(&f.privateKeyFile, "private-key-file", "", "`FILE` with the App's key")
	flags.StringVar(&f.webhookSecretFile, "webhook-secret-file", "", "`FILE` with the secret that signs its webhooks")
	format := formatFlag(cmd, "text", "json")

	return clientCommand(cmd, func(s session) error {
		settings, err := f.settings()
		if err != nil {
			return usageError{err}
		}
		var set api.ConnectedForge
		if err := s.call(http.MethodPut, forgeRoute(s.args[0]), settings, &set); err != nil {
			return err
		}

		if format.value == "json" {
			return writeJSON(os.Stdout, set)
		}
		fmt.Println("Webhook URL:   ", set.WebhookURL)
		if set.WebhookSecret != "" {
			fmt.Println("Webhook secret:", set.WebhookSecret)
		}
		tell("Have %s send its events there as application/json. Then run 'baton repo add OWNER/NAME --forge %s'.",
			set.URL, set.Name)
		return nil
	})
}

func (f *forgeFlags) settings() (forges.Settings, error) {
	token, err := readCredential(f.tokenFile)
	if err != nil {
		return forges.Settings{}, err
	}
	privateKey, err := readCredential(f.privateKeyFile)
	if err != nil {
		return forges.Settings{}, err
	}
	webhookSecret, err := readCredential(f.webhookSecretFile)
	if err != nil {
		return forges.Settings{}, err
	}

	var settings forges.Settings
	settings.URL = f.url
	settings.AppID = f.appID
	settings.Token = token
	settings.PrivateKey = privateKey
	settings.WebhookSecret = webhookSecret
	if f.appID == 0 || f.kind.value == "gitea" { // Otherwise the server tells the kind from the App's id.
		settings.Kind = repos.ForgeKind(f.kind.value)
	}
	return settings, nil
}

// readCredential returns the text of a file, which must not be blank. Without a path, it returns "".
func readCredential(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := textfile.Read(path, maxCredentialFile)
	if err != nil {
		return "", err
	}
	if strings.TrimSpace(text) == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return text, nil
}
