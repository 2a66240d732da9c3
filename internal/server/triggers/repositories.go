package triggers

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/server/repos"
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
)

// DefaultPoll is how often a repository is asked for pushes.
const DefaultPoll = 30 * time.Second

// Settings are what an administrator says of a repository. Nil leaves a thing as it is. Their JSON is stable.
type Settings struct {
	// Name is for adding one only.
	Name string  `json:"name,omitempty"`
	URL  *string `json:"url,omitempty"`
	// Credentials are "USER:PASSWORD" or a token, for an http(s) URL. They can also be in the URL.
	Credentials   *string         `json:"credentials,omitempty"`
	Priority      *int16          `json:"priority,omitempty"`
	PollSeconds   *uint16         `json:"poll_seconds,omitempty"`
	SharesActions *bool           `json:"shares_actions,omitempty"`
	Public        *repos.Exposure `json:"public,omitempty"`
	// Forge is the name of one, or empty for none.
	Forge              *string           `json:"forge,omitempty"`
	Forks              *repos.ForkPolicy `json:"forks,omitempty"`
	DefaultPermissions *string           `json:"default_permissions,omitempty"`
}

func credentialsLabel(r repos.Repository) string {
	return fmt.Sprint("credentials of repository ", r.ID)
}

func (in *Intake) upstream(ctx context.Context, r repos.Repository) (git.Upstream, error) {
	if r.Credentials == "" {
		authorization, err := in.forgeAuthorization(ctx, r)
		return git.Upstream{URL: r.URL, Authorization: authorization}, err
	}
	credentials, err := in.Vault.Unseal(credentialsLabel(r), r.Credentials)
	if !strings.Contains(credentials, ":") {
		credentials = "x-access-token:" + credentials
	}
	return git.Upstream{URL: r.URL, Authorization: basic(credentials)}, err
}

// splitURL takes the credentials out of a URL. Its errors do not show it, since it may hold some.
func splitURL(text string) (clean, credentials string, err error) {
	host, _, scpLike := strings.Cut(text, ":")
	switch {
	case len(text) > 2000 || strings.HasPrefix(text, "-") || strings.ContainsFunc(text, unicode.IsControl):
	case filepath.IsAbs(text), !strings.Contains(text, "://") && scpLike && !strings.Contains(host, "/"):
		return text, "", nil
	case strings.Contains(text, "://"):
		parsed, err := url.Parse(text)
		if err != nil {
			break
		}
		password, hasPassword := parsed.User.Password()
		if !strings.HasPrefix(parsed.Scheme, "http") && hasPassword {
			return "", "", usererr.Invalid.Errorf("only an http(s) URL can have a password")
		} else if strings.HasPrefix(parsed.Scheme, "http") {
			credentials = strings.TrimSuffix(parsed.User.Username()+":"+password, ":")
			parsed.User = nil
		}
		return parsed.String(), credentials, nil
	}
	return "", "", usererr.Invalid.Errorf("expected a git URL, or the full path of a repository on the server's machine")
}

func (in *Intake) apply(r *repos.Repository, s Settings, c connection) error {
	if s.Forge != nil {
		r.Forge = c.Name
		r.ForgeID = c.ID
		r.ForgeURL = c.URL
		r.Facts = c.facts
		if r.URL == "" {
			r.URL = c.URL + "/" + r.Name + ".git"
		}
	}
	if s.URL != nil {
		clean, credentials, err := splitURL(strings.TrimSpace(*s.URL))
		if err != nil {
			return err
		}
		if credentials != "" || git.Forge(clean) != git.Forge(r.URL) { // the old ones are not for another host
			s.Credentials = cmp.Or(s.Credentials, &credentials)
		}
		r.URL = clean
	}
	if s.Credentials != nil {
		r.Credentials = strings.TrimSpace(*s.Credentials)
		if r.Credentials != "" && !strings.HasPrefix(r.URL, "http") {
			return usererr.Invalid.Errorf("credentials are for an http(s) URL; for ssh, give the server's user a key")
		} else if r.Credentials != "" {
			r.Credentials = in.Vault.Seal(credentialsLabel(*r), r.Credentials)
		}
	}
	if s.Priority != nil {
		r.Priority = int(*s.Priority)
	}
	if s.PollSeconds != nil {
		r.PollSeconds = int(*s.PollSeconds)
	}
	r.SharesActions = *cmp.Or(s.SharesActions, &r.SharesActions)
	r.Public = cmp.Or(*cmp.Or(s.Public, &r.Public), repos.PublicNothing)
	r.Forks = cmp.Or(*cmp.Or(s.Forks, &r.Forks), repos.ApproveForks)
	r.DefaultPermissions = cmp.Or(*cmp.Or(s.DefaultPermissions, &r.DefaultPermissions), "read")
	switch {
	case !slices.Contains(repos.Exposures(), r.Public):
		return usererr.Invalid.Errorf("'public' is nothing, runs or logs")
	case !slices.Contains([]repos.ForkPolicy{repos.ApproveForks, repos.RunForks, repos.IgnoreForks}, r.Forks):
		return usererr.Invalid.Errorf("'forks' is approve, run or ignore")
	case r.DefaultPermissions != "read" && r.DefaultPermissions != "write":
		return usererr.Invalid.Errorf("'default_permissions' is read or write")
	}
	return nil
}

// Add mirrors a repository. What it holds already starts no runs.
func (in *Intake) Add(ctx context.Context, s Settings) (repos.Repository, error) {
	r := repos.Repository{
		Name:          s.Name,
		DefaultBranch: "main",
		PollSeconds:   int(DefaultPoll.Seconds()),
		Created:       database.At(time.Now()),
	}
	if !git.ValidName(s.Name) || len(s.Name) > 200 || s.URL == nil && *cmp.Or(s.Forge, new("")) == "" {
		return r, usererr.Invalid.Errorf("a repository needs a url or a forge, and a name of the form OWNER/NAME in letters, digits, '.', '-' and '_'")
	}
	if _, err := repos.RepositoryNamed(ctx, in.DB, s.Name); usererr.KindOf(err) != usererr.NotFound {
		return r, cmp.Or(err, r.ErrExists())
	}
	c, err := in.connect(ctx, r.Name, s)
	if err != nil {
		return r, err
	}
	err = in.DB.Write(ctx, func(tx *database.Tx) error {
		r.ID = tx.Next("repositories")
		return in.apply(&r, s, c)
	})
	if err != nil {
		return r, err
	}
	if err = in.mirror(ctx, &r, c); err != nil {
		return r, errors.Join(err, in.Depot.Remove(r.ID))
	}
	return r, nil
}

// Unreachable describes a failure to fetch, for whoever asked for that.
func Unreachable(r repos.Repository, err error) error {
	return usererr.Invalid.Errorf("the server cannot fetch %s: %.500s", r.URL, logs.OneLine(err.Error()))
}

func (in *Intake) mirror(ctx context.Context, r *repos.Repository, c connection) error {
	refs, err := in.fetch(ctx, r, nil)
	if err != nil {
		return Unreachable(*r, err)
	}
	trunk, err := in.tree(ctx, r.ID, refs[r.DefaultRef()])
	if err != nil {
		return err
	}
	return in.DB.Write(ctx, func(tx *database.Tx) error {
		if err := r.Insert(tx); err != nil {
			return err
		}
		for ref, commit := range refs {
			r.MoveRef(tx, ref, "", commit)
		}
		return cmp.Or(index(ctx, tx, *r, trunk), in.notePulls(ctx, tx, *r, c.pulls, false))
	})
}

// Set changes a repository's settings.
func (in *Intake) Set(ctx context.Context, r repos.Repository, s Settings) (repos.Repository, error) {
	if s.Name != "" {
		return r, usererr.Invalid.Errorf("a repository cannot be renamed")
	}
	c, err := in.connect(ctx, r.Name, s)
	if err != nil {
		return r, err
	}
	err = in.DB.Write(ctx, func(tx *database.Tx) error {
		r, err = repos.RepositoryByID(ctx, tx, r.ID)
		if err == nil {
			err = in.apply(&r, s, c)
		}
		r.Update(tx)
		return cmp.Or(err, in.notePulls(ctx, tx, r, c.pulls, false))
	})
	return r, err
}

// Remove deletes a repository's rows and its mirror. Its runners learn that their leases are gone.
func (in *Intake) Remove(ctx context.Context, r repos.Repository) error {
	s := in.syncer(r.ID)
	s.turn.Lock()
	defer s.turn.Unlock()
	err := in.DB.Write(ctx, func(tx *database.Tx) error {
		r.Delete(tx)
		return nil
	})
	if err != nil {
		return err
	}
	return in.Depot.Remove(r.ID)
}
