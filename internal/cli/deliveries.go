package cli

import (
	"baton/internal/protocol/restclient"
	"baton/internal/server/triggers"
	"cmp"
	"fmt"
	"net/http"
	"strconv"

	"github.com/spf13/cobra"
)

func deliveriesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deliveries OWNER/NAME",
		Short: "List a repository's webhooks, and what became of each",
		Long: `List a repository's webhooks, and what became of each.
The list also has the pushes, ticks and events of runs that the server could not act on.`,
	}
	stuck := cmd.Flags().Bool("stuck", false, "list only those that have failed and wait, or have been set aside")
	return listing[triggers.Delivery]{
		route: func(s session) (string, error) {
			if *stuck {
				return routeInRepository(restclient.V1, "/deliveries/stuck")(s)
			}
			return routeInRepository(restclient.V1, "/deliveries")(s)
		},
		limit: limitFlag(cmd),
		table: table[triggers.Delivery]{
			name:   "deliveries",
			header: "RECEIVED\tID\tEVENT\tNUMBER\tOUTCOME",
			cells: func(d triggers.Delivery) []string {
				id := cmp.Or(d.GUID, "(server)")
				if d.StandIn {
					id = "(polled)"
				}
				return []string{formatTime(d.Received.Time), id, d.Event, fmt.Sprint(d.ID), cmp.Or(d.Outcome, "waiting")}
			},
		},
	}.command(cmd)
}

func retryDeliveryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "retry-delivery OWNER/NAME NUMBER", Short: "Try a delivery that waits, or was set aside, now"}
	return onDelivery(cmd, "retry", "The server tries delivery %d now. 'baton repo deliveries' shows how that goes.")
}

func dropDeliveryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "drop-delivery OWNER/NAME NUMBER", Short: "Give up a delivery that waits, or was set aside"}
	return onDelivery(cmd, "drop", "Dropped delivery %d.")
}

// onDelivery completes a command that does something to one delivery. The message takes the delivery's number.
func onDelivery(cmd *cobra.Command, action, message string) *cobra.Command {
	return onRepository(cmd, restclient.V1, func(s session, route string) error {
		number, err := strconv.ParseInt(s.args[1], 10, 64)
		if err != nil {
			return usagef("expected a delivery's number, as 'baton repo deliveries' lists it")
		}
		route += fmt.Sprintf("/deliveries/%d/%s", number, action)
		return s.change(http.MethodPost, route, nil, fmt.Sprintf(message, number))
	})
}
