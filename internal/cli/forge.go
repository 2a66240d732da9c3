package cli

import (
	"baton/internal/base/textfile"
	"baton/internal/protocol/restclient"
	"baton/internal/server/api"
	"baton/internal/server/forges"
	"baton/internal/server/identity/oidc"
	"baton/internal/server/repos"
	"baton/internal/server/triggers"
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func forgePath(name string) string { return restclient.V1 + "/forges/" + restclient.Escape(name) }

func forgeCommand() *cobra.Command {
	list := listing[api.ConnectedForge]{
		name:   "forges",
		path:   fixedPath("/forges"),
		header: "NAME\tKIND\tURL\tCAUGHT UP\tUNSENT\tPROBLEM",
		cells: func(f api.ConnectedForge) []string {
			return []string{f.Name, string(f.Kind), f.URL, formatTime(f.CaughtUp.Time), fmt.Sprint(f.Unsent), f.Problem}
		},
	}
	return group("forge", "Connect a server to GitHub, Gitea or Forgejo",
		createAppCommand(), setForgeCommand(), list.command(&cobra.Command{
			Use:   "list",
			Short: "List the forges, and how many checks each is behind",
		}),
		clientCommand(&cobra.Command{
			Use:   "remove NAME",
			Short: "Forget a forge that no repository uses",
		}, func(s session) error {
			return tell(s.call(http.MethodDelete, forgePath(s.args[0]), nil, nil), "Removed %s. Delete its App or its webhooks there too.", s.args[0])
		}))
}

func createAppCommand() *cobra.Command {
	var in forges.NewApp
	cmd := &cobra.Command{
		Use:     "create-app NAME",
		Short:   "Print a link that makes a GitHub App, and connects it as the forge NAME",
		Example: "  baton forge create-app github --org acme",
	}
	cmd.Flags().StringVar(&in.Organization, "org", "", "the `ORGANIZATION` that is to own the App (default: your own account)")
	cmd.Flags().StringVar(&in.URL, "url", "https://github.com", "`URL` of the GitHub")
	return clientCommand(cmd, func(s session) error {
		var link api.Link
		if err := s.call(http.MethodPost, forgePath(s.args[0])+"/app", in, &link); err != nil {
			return err
		}
		fmt.Println(link.URL)
		return tell(nil, "Open that link within an hour, and keep it to yourself. Then run 'baton repo add OWNER/NAME --forge %s'.", s.args[0])
	})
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
	var in forges.Settings
	flags := cmd.Flags()
	kind := choice{"", []string{"github", "gitea"}}
	flags.Var(&kind, "kind", "gitea is also for Forgejo (default github)")
	flags.StringVar(&in.URL, "url", "", "`URL` of the forge (default https://github.com)")
	flags.Int64Var(&in.AppID, "app-id", 0, "a GitHub App's `NUMBER`")
	files := map[*string]*string{
		&in.Token:         flags.String("token-file", "", "`FILE` with a token that can read the repositories and set commit statuses"),
		&in.PrivateKey:    flags.String("private-key-file", "", "`FILE` with the App's key"),
		&in.WebhookSecret: flags.String("webhook-secret-file", "", "`FILE` with the secret that signs its webhooks"),
	}
	format := formatFlag(cmd, "text", "json")
	return clientCommand(cmd, func(s session) (err error) {
		if in.AppID == 0 || kind.value == "gitea" {
			in.Kind = repos.ForgeKind(kind.value)
		}
		for value, path := range files {
			if *path == "" {
				continue
			} else if *value, err = textfile.Read(*path, 1<<20); err != nil {
				return usageError{err}
			} else if strings.TrimSpace(*value) == "" {
				return usagef("%s is empty", *path)
			}
		}
		var set api.ConnectedForge
		switch err := s.call(http.MethodPut, forgePath(s.args[0]), in, &set); {
		case err != nil:
			return err
		case format.value == "json":
			return writeJSON(os.Stdout, set)
		}
		fmt.Println("Webhook URL:   ", set.WebhookURL)
		if set.WebhookSecret != "" {
			fmt.Println("Webhook secret:", set.WebhookSecret)
		}
		return tell(nil, "Have %s send its events there as application/json. Then run 'baton repo add OWNER/NAME --forge %s'.", set.URL, set.Name)
	})
}

func deliveriesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "deliveries OWNER/NAME", Short: "List a repository's webhooks, and what became of each"}
	return listing[triggers.Delivery]{
		name:   "deliveries",
		limit:  limitFlag(cmd),
		header: "RECEIVED\tID\tEVENT\tOUTCOME",
		path: func(s session) (string, url.Values, error) {
			path, err := repositoryPath(restclient.V1, s.args[0])
			return path + "/deliveries", nil, err
		},
		cells: func(d triggers.Delivery) []string {
			return []string{formatTime(d.Received.Time), cmp.Or(d.GUID, "(polled)"), d.Event, cmp.Or(d.Outcome, "waiting")}
		},
	}.command(cmd)
}

func issuerCommand() *cobra.Command {
	keys := listing[oidc.Key]{
		name:   "keys",
		path:   fixedPath("/signing-keys"),
		header: "ID\tSIGNS FROM",
		cells:  func(k oidc.Key) []string { return []string{k.ID, formatTime(k.SignsFrom.Time)} },
	}
	return group("issuer", "Manage the keys that sign jobs' OpenID Connect tokens",
		keys.command(&cobra.Command{Use: "keys", Short: "List those that are published"}),
		clientCommand(&cobra.Command{
			Use:   "replace-keys",
			Short: "Withdraw them all at once, and make a new one",
		}, func(s session) error {
			return tell(s.call(http.MethodPost, restclient.V1+"/signing-keys/replace", nil, nil), "Replaced the keys. A cloud may go on trusting the old ones while it has them cached.")
		}))
}
