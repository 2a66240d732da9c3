package intake

import (
	"baton/internal/catalog"
	"baton/internal/logs"
	"baton/internal/refusal"
	"baton/internal/source"
	"baton/internal/store"
	"cmp"
	"context"
	"encoding/base64"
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
	Credentials   *string           `json:"credentials,omitempty"`
	Priority      *int16            `json:"priority,omitempty"`
	PollSeconds   *uint16           `json:"poll_seconds,omitempty"`
	SharesActions *bool             `json:"shares_actions,omitempty"`
	Public        *catalog.Exposure `json:"public,omitempty"`
}

func credentialsLabel(r catalog.Repository) string {
	return fmt.Sprint("credentials of repository ", r.ID)
}

func (in *Intake) upstream(r catalog.Repository) (source.Upstream, error) {
	if r.Credentials == "" {
		return source.Upstream{URL: r.URL}, nil
	}
	credentials, err := in.Vault.Unseal(credentialsLabel(r), r.Credentials)
	if !strings.Contains(credentials, ":") {
		credentials = "x-access-token:" + credentials
	}
	return source.Upstream{URL: r.URL, Authorization: "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))}, err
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
			return "", "", refusal.Invalid.Errorf("only an http(s) URL can have a password")
		} else if strings.HasPrefix(parsed.Scheme, "http") {
			credentials, parsed.User = strings.TrimSuffix(parsed.User.Username()+":"+password, ":"), nil
		}
		return parsed.String(), credentials, nil
	}
	return "", "", refusal.Invalid.Errorf("expected a git URL, or the full path of a repository on the server's machine")
}

func (in *Intake) apply(r *catalog.Repository, s Settings) error {
	if s.URL != nil {
		clean, credentials, err := splitURL(strings.TrimSpace(*s.URL))
		if err != nil {
			return err
		}
		if credentials != "" || source.Forge(clean) != source.Forge(r.URL) { // the old ones are not for another host
			s.Credentials = cmp.Or(s.Credentials, &credentials)
		}
		r.URL = clean
	}
	if s.Credentials != nil {
		if r.Credentials = strings.TrimSpace(*s.Credentials); r.Credentials != "" && !strings.HasPrefix(r.URL, "http") {
			return refusal.Invalid.Errorf("credentials are for an http(s) URL; for ssh, give the server's user a key")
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
	if r.Public = cmp.Or(*cmp.Or(s.Public, &r.Public), catalog.PublicNothing); !slices.Contains(catalog.Exposures(), r.Public) {
		return refusal.Invalid.Errorf("'public' is nothing, runs or logs")
	}
	return nil
}

// Add mirrors a repository. What it holds already starts no runs.
func (in *Intake) Add(ctx context.Context, s Settings) (catalog.Repository, error) {
	r := catalog.Repository{Name: s.Name, DefaultBranch: "main", PollSeconds: int(DefaultPoll.Seconds()), Created: store.At(time.Now())}
	if !source.ValidName(s.Name) || len(s.Name) > 200 || s.URL == nil {
		return r, refusal.Invalid.Errorf("a repository needs a url, and a name of the form OWNER/NAME in letters, digits, '.', '-' and '_'")
	}
	if _, err := catalog.RepositoryNamed(ctx, in.DB, s.Name); refusal.KindOf(err) != refusal.NotFound {
		return r, cmp.Or(err, r.ErrExists())
	}
	err := in.DB.Write(ctx, func(tx *store.Tx) error {
		r.ID = tx.Next("repositories")
		return in.apply(&r, s)
	})
	if err != nil {
		return r, err
	}
	if err = in.mirror(ctx, &r); err != nil {
		return r, errors.Join(err, in.Depot.Remove(r.ID))
	}
	return r, nil
}

// Unreachable describes a failure to fetch, for whoever asked for that.
func Unreachable(r catalog.Repository, err error) error {
	return refusal.Invalid.Errorf("the server cannot fetch %s: %.500s", r.URL, logs.OneLine(err.Error()))
}

func (in *Intake) mirror(ctx context.Context, r *catalog.Repository) error {
	refs, err := in.fetch(ctx, r, nil)
	if err != nil {
		return Unreachable(*r, err)
	}
	trunk, err := in.tree(ctx, r.ID, refs[r.DefaultRef()])
	if err != nil {
		return err
	}
	return in.DB.Write(ctx, func(tx *store.Tx) error {
		if err := r.Insert(tx); err != nil {
			return err
		}
		for ref, commit := range refs {
			r.MoveRef(tx, ref, "", commit)
		}
		return index(ctx, tx, *r, trunk)
	})
}

// Set changes a repository's settings.
func (in *Intake) Set(ctx context.Context, id int64, s Settings) (r catalog.Repository, err error) {
	if s.Name != "" {
		return r, refusal.Invalid.Errorf("a repository cannot be renamed")
	}
	err = in.DB.Write(ctx, func(tx *store.Tx) error {
		if r, err = catalog.RepositoryByID(ctx, tx, id); err == nil {
			err = in.apply(&r, s)
		}
		r.Update(tx)
		return err
	})
	return r, err
}

// Remove deletes a repository's rows and its mirror. Its runners learn that their leases are gone.
func (in *Intake) Remove(ctx context.Context, r catalog.Repository) error {
	s := in.syncer(r.ID)
	s.turn.Lock()
	defer s.turn.Unlock()
	err := in.DB.Write(ctx, func(tx *store.Tx) error {
		r.Delete(tx)
		return nil
	})
	if err != nil {
		return err
	}
	return in.Depot.Remove(r.ID)
}
