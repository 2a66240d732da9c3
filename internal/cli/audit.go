package cli

import (
	"baton/internal/server/identity/access"

	"github.com/spf13/cobra"
)

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "Show who changed what on a server, the newest first"}
	return listing[access.Entry]{
		route: fixedRoute("/audit"),
		limit: limitFlag(cmd),
		table: table[access.Entry]{name: "entries", header: "TIME\tACTOR\tACTION\tTARGET\tFROM", cells: auditCells},
	}.command(cmd)
}

func auditCells(e access.Entry) []string {
	action := e.Action
	if !e.Allowed {
		action += " (refused)"
	}
	return []string{formatTime(e.Created.Time), e.Actor, action, e.Target, e.Address}
}
