package cli

import (
	"baton/internal/server/runs/query"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

func queueCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "queue", Short: "List a server's waiting jobs, each with why it waits"}
	return listing[query.Waiting]{
		route: fixedRoute("/queue"),
		limit: limitFlag(cmd),
		table: table[query.Waiting]{
			name:   "jobs",
			header: "RUN\tREPOSITORY\tJOB\tFOR\tWHY",
			cells: func(w query.Waiting) []string {
				waited := time.Since(w.Since.Time).Round(time.Second)
				return []string{fmt.Sprint(w.RunID), w.Repository, w.Name, waited.String(), w.Reason}
			},
		},
	}.command(cmd)
}
