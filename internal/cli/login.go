package cli

import (
	"baton/internal/server/identity/access"
	"baton/internal/server/web"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const clientSecretVariable = "BATON_OIDC_CLIENT_SECRET"

// loginFlags let people sign in to a server's pages through OpenID Connect.
type loginFlags struct {
	issuer   string
	clientID string
	scopes   []string
	grants   []string
}

func (f *loginFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.issuer, "oidc-issuer", "", "`URL` of an OpenID Connect provider through which people may sign in")
	flags.StringVar(&f.clientID, "oidc-client-id", "", "the server's `ID` there; its secret is in $"+clientSecretVariable)
	flags.StringSliceVar(&f.scopes, "oidc-scopes", []string{"email", "profile"},
		"`SCOPES` to ask for besides openid; some providers need 'groups'")
	flags.StringArrayVar(&f.grants, "oidc-role", nil,
		"`ROLE=WHO` gives a role to an address, an @domain or group:NAME (repeatable)")
}

// provider returns nil if the flags name none.
func (f *loginFlags) provider(serverURL string) (*web.Provider, error) {
	if f.issuer == "" && f.clientID == "" && f.grants == nil {
		return nil, nil
	}
	if f.issuer == "" || f.clientID == "" || f.grants == nil || serverURL == "" {
		return nil, errors.New("signing in through a provider needs --oidc-issuer, --oidc-client-id, --oidc-role and --url")
	}

	provider := &web.Provider{
		Issuer:       f.issuer,
		ClientID:     f.clientID,
		ClientSecret: os.Getenv(clientSecretVariable),
		Scopes:       f.scopes,
	}
	for _, text := range f.grants {
		grant, err := parseGrant(text)
		if err != nil {
			return nil, err
		}
		provider.Grants = append(provider.Grants, grant)
	}
	if _, err := parseURL("--oidc-issuer", f.issuer); err != nil {
		return nil, err
	}
	return provider, nil
}

// parseGrant reads ROLE=WHO.
func parseGrant(text string) (web.Grant, error) {
	role, who, _ := strings.Cut(text, "=")
	isRole := slices.Contains([]access.Role{access.Read, access.Write, access.Admin}, access.Role(role))
	isSomebody := strings.Contains(who, "@") || strings.HasPrefix(who, "group:")
	if !isRole || !isSomebody {
		return web.Grant{}, errors.New("--oidc-role takes read, write or admin, then = and an address, an @domain or group:NAME")
	}
	return web.Grant{Role: access.Role(role), Who: who}, nil
}
