package cli

import (
	"baton/internal/engine/report"
	"baton/internal/local/history"
	"baton/internal/server/identity/access"
	"baton/internal/server/web"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func uiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Show this machine's runs in a browser",
		Long:  "Serve the web pages for the runs that 'baton run' has finished on this machine, until Ctrl-C.\nThe address that it prints has a key, without which they show nothing.",
		Args:  cobra.NoArgs,
	}
	listen := cmd.Flags().String("listen", "127.0.0.1:0", "`ADDR` to listen on; port 0 is any that is free")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		home, homeErr := history.Home()
		listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", *listen)
		if err = cmp.Or(homeErr, err); err != nil {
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

const clientSecretVariable = "BATON_OIDC_CLIENT_SECRET"

// loginFlags let people sign in to a server's pages through OpenID Connect.
type loginFlags struct {
	web.Provider
	grants []string
}

func (f *loginFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Issuer, "oidc-issuer", "", "`URL` of an OpenID Connect provider through which people may sign in")
	flags.StringVar(&f.ClientID, "oidc-client-id", "", "the server's `ID` there; its secret is in $"+clientSecretVariable)
	flags.StringSliceVar(&f.Scopes, "oidc-scopes", []string{"email", "profile"}, "`SCOPES` to ask for besides openid; some providers need 'groups'")
	flags.StringArrayVar(&f.grants, "oidc-role", nil, "`ROLE=WHO` gives a role to an address, an @domain or group:NAME (repeatable)")
}

func (f *loginFlags) provider(serverURL string) (*web.Provider, error) {
	if f.Issuer == "" && f.ClientID == "" && f.grants == nil {
		return nil, nil
	} else if f.Issuer == "" || f.ClientID == "" || f.grants == nil || serverURL == "" {
		return nil, errors.New("signing in through a provider needs --oidc-issuer, --oidc-client-id, --oidc-role and --url")
	}
	for _, grant := range f.grants {
		role, who, _ := strings.Cut(grant, "=")
		if !slices.Contains([]access.Role{access.Read, access.Write, access.Admin}, access.Role(role)) || !strings.Contains(who, "@") && !strings.HasPrefix(who, "group:") {
			return nil, errors.New("--oidc-role takes read, write or admin, then = and an address, an @domain or group:NAME")
		}
		f.Grants = append(f.Grants, web.Grant{Role: access.Role(role), Who: who})
	}
	f.ClientSecret = os.Getenv(clientSecretVariable)
	_, err := parseURL("--oidc-issuer", f.Issuer)
	return &f.Provider, err
}

// keptRuns gives the pages the runs under a home.
type keptRuns struct{ home string }

func (k keptRuns) Numbers() []int { return history.Numbers(k.home) }

func (k keptRuns) Report(number int) (report.Report, error) {
	return history.Report(k.home, number)
}
