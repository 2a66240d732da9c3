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
	create := &cobra.Command{
		Use:   "create",
		Short: "Make a token, and print it this once",
		Long: `Make a token, and print it this once.

  read    sees runs, logs, artifacts, runners and metrics
  write   also dispatches, cancels, re-runs and approves
  admin   also manages repositories, secrets, environments, runners and tokens
  runner  is for 'baton runner', and good for nothing else`,
	}
	role := &choice{allowed: []string{"admin", "write", "read", "runner"}}
	create.Flags().Var(role, "role", "what it may do")
	_ = create.MarkFlagRequired("role") // which exists
	name := create.Flags().String("name", "", "`NAME` of its holder, for runs, approvals and the audit log")
	lifetime := create.Flags().Duration("expires-in", 0, "how long it lasts, as in 720h (default: until it is revoked)")
	list := listing[access.Token]{
		name:   "tokens",
		path:   fixedPath("/tokens"),
		header: "ID\tNAME\tROLE\tCREATED\tEXPIRES",
		cells: func(t access.Token) []string {
			return []string{fmt.Sprint(t.ID), t.Name, string(t.Role), formatTime(t.Created.Time), formatTime(t.Expires.Time)}
		},
	}
	return group("token", "Create and revoke a server's tokens",
		clientCommand(create, func(s session) error {
			if *lifetime < 0 || lifetime.Seconds() > math.MaxInt32 {
				return usagef("--expires-in must be a time ahead, of up to 68 years")
			}
			var created api.CreatedToken
			err := s.call(http.MethodPost, restclient.V1+"/tokens", api.NewToken{
				Name:     *name,
				Role:     access.Role(role.value),
				Lifetime: uint32(math.Ceil(lifetime.Seconds())),
			}, &created)
			if err == nil {
				_, err = fmt.Println(created.Text)
			}
			return err
		}),
		list.command(&cobra.Command{Use: "list", Short: "List the tokens that have not been revoked"}),
		clientCommand(&cobra.Command{Use: "revoke NAME", Short: "End a token, by its name or id"}, func(s session) error {
			return s.call(http.MethodDelete, restclient.V1+"/tokens/"+restclient.Escape(s.args[0]), nil, nil)
		}))
}

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "Show who changed what on a server, the newest first"}
	return listing[access.Entry]{
		name:   "entries",
		path:   fixedPath("/audit"),
		limit:  limitFlag(cmd),
		header: "TIME\tACTOR\tACTION\tTARGET\tFROM",
		cells: func(e access.Entry) []string {
			return []string{formatTime(e.Created.Time), e.Actor, e.Action + map[bool]string{false: " (refused)"}[e.Allowed], e.Target, e.Address}
		},
	}.command(cmd)
}

func limitFlag(cmd *cobra.Command) *int {
	return cmd.Flags().IntP("limit", "L", 30, "show at most `N`; 0 for all")
}
