package cli

import (
	"baton/internal/engine/report"
	"baton/internal/local/history"
	"baton/internal/server/web"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
)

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

		local := web.Local{Runs: keptRuns{home}, Key: rand.Text()}
		server := &http.Server{Handler: local.Handler(), ReadHeaderTimeout: 10 * time.Second}
		defer onSignals(func(os.Signal, int) { _ = server.Close() })()
		fmt.Printf("http://%s/?key=%s\n", listener.Addr(), local.Key)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return failed(err)
		}
		return nil
	}
	return cmd
}

// keptRuns gives the pages the runs under a home.
type keptRuns struct{ home string }

func (k keptRuns) Numbers() []int { return history.Numbers(k.home) }

func (k keptRuns) Report(number int) (report.Report, error) {
	return history.Report(k.home, number)
}
