package cli

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/api"
	"baton/internal/server/identity/access"
	"fmt"
	"math"
	"net/http"

	"github.com/spf13/cobra"
)

func tokenCommand() *cobra.Command {
	list := listing[access.Token]{
		route: fixedRoute("/tokens"),
		table: table[access.Token]{
			name:   "tokens",
			header: "ID\tNAME\tROLE\tCREATED\tEXPIRES",
			cells: func(t access.Token) []string {
				return []string{fmt.Sprint(t.ID), t.Name, string(t.Role), formatTime(t.Created.Time), formatTime(t.Expires.Time)}
			},
		},
	}
	return group("token", "Create and revoke a server's tokens",
		createTokenCommand(),
		list.command(&cobra.Command{Use: "list", Short: "List the tokens that have not been revoked"}),
		revokeTokenCommand())
}

func createTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Make a token, and print it this once",
		Long: `Make a token, and print it this once.

  read    sees runs, logs, artifacts, runners and metrics
  write   also dispatches, cancels, re-runs and approves
  admin   also manages repositories, secrets, environments, runners and tokens
  runner  is for 'baton runner', and good for nothing else`,
	}
	role := &choice{allowed: []string{"admin", "write", "read", "runner"}}
	cmd.Flags().Var(role, "role", "what it may do")
	_ = cmd.MarkFlagRequired("role") // It fails only for a flag that does not exist.
	name := cmd.Flags().String("name", "", "`NAME` of its holder, for runs, approvals and the audit log")
	lifetime := cmd.Flags().Duration("expires-in", 0, "how long it lasts, as in 720h (default: until it is revoked)")

	return clientCommand(cmd, func(s session) error {
		if *lifetime < 0 || lifetime.Seconds() > math.MaxInt32 {
			return usagef("--expires-in must be a time ahead, of up to 68 years")
		}
		wanted := api.NewToken{
			Name:     *name,
			Role:     access.Role(role.value),
			Lifetime: uint32(math.Ceil(lifetime.Seconds())),
		}
		var created api.CreatedToken
		if err := s.call(http.MethodPost, restclient.V1+"/tokens", wanted, &created); err != nil {
			return err
		}
		_, err := fmt.Println(created.Text)
		return err
	})
}

func revokeTokenCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke NAME", Short: "End a token, by its name or id"}
	return clientCommand(cmd, func(s session) error {
		return s.call(http.MethodDelete, restclient.V1+"/tokens/"+restclient.Escape(s.args[0]), nil, nil)
	})
}
