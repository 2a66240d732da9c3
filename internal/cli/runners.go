package cli

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func runnersCommand() *cobra.Command {
	fleet := listing[store.Standing]{
		name:   "runners",
		path:   fixedPath("/runners"),
		header: "NAME\tSTATE\tJOBS\tGROUP\tLABELS\tWHY",
		cells: func(r store.Standing) []string {
			jobs := fmt.Sprintf("%d of %d", r.Used.Slots, r.Slots)
			if r.GPUs+r.TPUs > 0 {
				jobs += fmt.Sprintf(", %d of %d devices", r.Used.GPUs+r.Used.TPUs, r.GPUs+r.TPUs)
			}
			if r.State == store.Offline {
				r.Reason = "last seen " + formatTime(r.Seen.Time)
			}
			return []string{r.Name, r.State, jobs, r.Group, strings.Join(r.Labels, ","), r.Reason}
		},
	}
	act := func(use, short, method, suffix string) *cobra.Command {
		return clientCommand(&cobra.Command{Use: use + " NAME", Short: short}, func(s session) error {
			return s.call(method, restclient.V1+"/runners/"+restclient.Escape(s.args[0])+suffix, nil, nil)
		})
	}
	cmd := fleet.command(&cobra.Command{Use: "runners", Short: "List a server's runners, and drain or resume them"})
	cmd.Args = cobra.NoArgs
	cmd.AddCommand(
		fleet.command(&cobra.Command{Use: "list", Short: "List the runners"}),
		act("drain", "Let a runner finish its jobs, and give it no more", http.MethodPost, "/drain"),
		act("resume", "End a drain, or a quarantine for repeated failures", http.MethodPost, "/resume"),
		act("remove", "Forget a runner that is offline", http.MethodDelete, ""))
	return cmd
}

func queueCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "queue", Short: "List a server's waiting jobs, each with why it waits"}
	return listing[query.Waiting]{
		name:   "jobs",
		path:   fixedPath("/queue"),
		limit:  limitFlag(cmd),
		header: "RUN\tREPOSITORY\tJOB\tFOR\tWHY",
		cells: func(w query.Waiting) []string {
			return []string{fmt.Sprint(w.RunID), w.Repository, w.Name, time.Since(w.Since.Time).Round(time.Second).String(), w.Reason}
		},
	}.command(cmd)
}
