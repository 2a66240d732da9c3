package repos

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/secrets"
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
)

// DefaultPoll is how often a repository is asked for pushes, unless its settings say otherwise.
const DefaultPoll = 30 * time.Second

const maxURL = 2000

// Exposure is what the web pages show of a repository to whoever has not signed in.
type Exposure string

// Each exposure includes those before it. Logs include all else that a job wrote, and its artifacts.
const (
	PublicNothing Exposure = "nothing"
	PublicRuns    Exposure = "runs"
	PublicLogs    Exposure = "logs"
)

// Exposures lists all of the exposures, from the least to the most.
func Exposures() []Exposure { return []Exposure{PublicNothing, PublicRuns, PublicLogs} }

// Includes reports whether the exposure shows at least as much as another.
func (e Exposure) Includes(other Exposure) bool {
	return slices.Index(Exposures(), e) >= slices.Index(Exposures(), other)
}

// Settings are what an administrator says of a repository. Nil leaves a thing as it is. Their JSON is stable.
type Settings struct {
	// Name is only for adding a repository.
	Name string  `json:"name,omitempty"`
	URL  *string `json:"url,omitempty"`
	// Credentials are "USER:PASSWORD" or a token, for an http(s) URL. They can also be in the URL.
	Credentials   *string   `json:"credentials,omitempty"`
	Priority      *int16    `json:"priority,omitempty"`
	PollSeconds   *uint16   `json:"poll_seconds,omitempty"`
	SharesActions *bool     `json:"shares_actions,omitempty"`
	Public        *Exposure `json:"public,omitempty"`
	// Forge is the name of a forge, or empty for none.
	Forge              *string     `json:"forge,omitempty"`
	Forks              *ForkPolicy `json:"forks,omitempty"`
	DefaultPermissions *string     `json:"default_permissions,omitempty"`
}

// NamesForge reports whether the settings connect the repository to a forge.
func (s Settings) NamesForge() bool { return s.Forge != nil && *s.Forge != "" }

// Apply changes the repository as the settings say, except for its name and its forge. It stores nothing.
func (r *Repository) Apply(s Settings, vault *secrets.Vault) error {
	if err := r.applyAddress(s, vault); err != nil {
		return err
	}
	if s.Priority != nil {
		r.Priority = int(*s.Priority)
	}
	if s.PollSeconds != nil {
		r.PollSeconds = int(*s.PollSeconds)
	}
	if s.SharesActions != nil {
		r.SharesActions = *s.SharesActions
	}
	if s.Public != nil {
		r.Public = *s.Public
	}
	if s.Forks != nil {
		r.Forks = *s.Forks
	}
	if s.DefaultPermissions != nil {
		r.DefaultPermissions = *s.DefaultPermissions
	}

	r.Public = cmp.Or(r.Public, PublicNothing)
	r.Forks = cmp.Or(r.Forks, ApproveForks)
	r.DefaultPermissions = cmp.Or(r.DefaultPermissions, "read")
	switch {
	case !slices.Contains(Exposures(), r.Public):
		return usererr.Invalid.Errorf("'public' is nothing, runs or logs")
	case !slices.Contains([]ForkPolicy{ApproveForks, RunForks, IgnoreForks}, r.Forks):
		return usererr.Invalid.Errorf("'forks' is approve, run or ignore")
	case r.DefaultPermissions != "read" && r.DefaultPermissions != "write":
		return usererr.Invalid.Errorf("'default_permissions' is read or write")
	}
	return nil
}

// applyAddress sets the URL and the credentials.
func (r *Repository) applyAddress(s Settings, vault *secrets.Vault) error {
	given := s.Credentials
	if s.URL != nil {
		clean, inURL, err := splitURL(strings.TrimSpace(*s.URL))
		if err != nil {
			return err
		}
		// The old credentials must not be sent to another host.
		movesHost := siteOf(clean) != siteOf(r.URL)
		if given == nil && (inURL != "" || movesHost) {
			given = &inURL
		}
		r.URL = clean
	}
	if given == nil {
		return nil
	}

	credentials := strings.TrimSpace(*given)
	switch {
	case credentials == "":
		r.Credentials = ""
	case !strings.HasPrefix(r.URL, "http"):
		return usererr.Invalid.Errorf("credentials are for an http(s) URL; for ssh, give the server's user a key")
	default:
		r.Credentials = vault.Seal(r.credentialsLabel(), credentials)
	}
	return nil
}

// siteOf returns the scheme and the host of a git URL. git.Forge alone knows them only if the path has an owner and a name.
func siteOf(remote string) string {
	if parsed, err := url.Parse(remote); err == nil && strings.HasPrefix(parsed.Scheme, "http") {
		return parsed.Scheme + "://" + parsed.Host
	}
	return git.Forge(remote)
}

// splitURL takes the credentials out of a URL. Its errors do not show the URL, which may hold some.
func splitURL(text string) (clean, credentials string, err error) {
	invalid := usererr.Invalid.Errorf("expected a git URL, or the full path of a repository on the server's machine")
	if len(text) > maxURL || strings.HasPrefix(text, "-") || strings.ContainsFunc(text, unicode.IsControl) {
		return "", "", invalid
	}
	if filepath.IsAbs(text) {
		return text, "", nil
	}
	if !strings.Contains(text, "://") {
		host, _, hasColon := strings.Cut(text, ":")
		if hasColon && !strings.Contains(host, "/") { // This is scp's form, as in git@example.com:a/b.git.
			return text, "", nil
		}
		return "", "", invalid
	}

	parsed, err := url.Parse(text)
	if err != nil {
		return "", "", invalid
	}
	password, hasPassword := parsed.User.Password()
	if strings.HasPrefix(parsed.Scheme, "http") {
		credentials = strings.TrimSuffix(parsed.User.Username()+":"+password, ":")
		parsed.User = nil
	} else if hasPassword {
		return "", "", usererr.Invalid.Errorf("only an http(s) URL can have a password")
	}
	return parsed.String(), credentials, nil
}

func (r Repository) credentialsLabel() string { return fmt.Sprint("credentials of repository ", r.ID) }

// UnsealCredentials returns the credentials that an administrator has given the repository, as "USER:PASSWORD".
func (r Repository) UnsealCredentials(vault *secrets.Vault) (string, error) {
	credentials, err := vault.Unseal(r.credentialsLabel(), r.Credentials)
	if err != nil {
		return "", err
	}
	if !strings.Contains(credentials, ":") {
		return "x-access-token:" + credentials, nil
	}
	return credentials, nil
}

// EraseCredentials removes the credentials of every repository, and reports whether there were any. It is a secrets.Eraser.
func EraseCredentials(tx *database.Tx) bool {
	return tx.Change(`UPDATE repositories SET credentials = '' WHERE credentials <> ''`)
}
