package cli

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/identity/oidc"
	"net/http"

	"github.com/spf13/cobra"
)

func issuerCommand() *cobra.Command {
	keys := listing[oidc.Key]{
		route: fixedRoute("/signing-keys"),
		table: table[oidc.Key]{
			name:   "keys",
			header: "ID\tSIGNS FROM",
			cells:  func(k oidc.Key) []string { return []string{k.ID, formatTime(k.SignsFrom.Time)} },
		},
	}
	return group("issuer", "Manage the keys that sign jobs' OpenID Connect tokens",
		keys.command(&cobra.Command{Use: "keys", Short: "List those that are published"}),
		replaceKeysCommand())
}

func replaceKeysCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "replace-keys", Short: "Withdraw them all at once, and make a new one"}
	return clientCommand(cmd, func(s session) error {
		const message = "Replaced the keys. A cloud may go on trusting the old ones while it has them cached."
		return s.change(http.MethodPost, restclient.V1+"/signing-keys/replace", nil, message)
	})
}
