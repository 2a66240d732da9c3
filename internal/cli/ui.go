package cli

import (
	"baton/internal/local/history"
	"baton/internal/local/ui"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
)

// headerTimeout is how long a browser may take to send the headers of a request.
const headerTimeout = 10 * time.Second

func uiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Show this machine's runs in a browser",
		Long: `Serve the web pages for the runs of 'baton run' on this machine, those in progress too, until Ctrl-C.
The address that it prints has a key, without which they show nothing.`,
		Args: cobra.NoArgs,
	}
	listen := cmd.Flags().String("listen", "127.0.0.1:0", "`ADDR` to listen on; port 0 is any that is free")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		home, err := history.Home()
		if err != nil {
			return failed(err)
		}
		listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", *listen)
		if err != nil {
			return failed(err)
		}

		key := rand.Text()
		server := &http.Server{Handler: ui.Handler(home, key), ReadHeaderTimeout: headerTimeout}
		release := onSignals(func(os.Signal, int) { _ = server.Close() })
		defer release()
		fmt.Printf("http://%s/?key=%s\n", listener.Addr(), key)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return failed(err)
		}
		return nil
	}
	return cmd
}
