package oidc

import (
	"baton/internal/server/identity/secrets"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestAKeyIsPublishedForADayBeforeAndAfterItSigns(t *testing.T) {
	db := must(database.Open(t.Context(), filepath.Join(t.TempDir(), "db")))(t)
	defer db.Close()
	issuer := NewIssuer("", db, must(secrets.Open(t.Context(), db, secrets.NewKey(), false))(t))
	first := must(issuer.Keys(t.Context()))(t)[0]
	for _, c := range []struct {
		hours, published int
		firstSigns       bool
	}{
		{28 * 24, 1, true},
		{29*24 + 1, 2, true},
		{30 * 24, 2, true},
		{30*24 + 2, 2, false},
		{31 * 24, 2, false},
		{31*24 + 2, 1, false},
	} {
		now := first.SignsFrom.Add(time.Duration(c.hours) * time.Hour)
		if err := issuer.Rotate(t.Context(), now); err != nil {
			t.Fatal(err)
		}
		signed := must(issuer.sign(t.Context(), nil, now))(t)
		token := must(jwt.ParseSigned(signed, []jose.SignatureAlgorithm{jose.RS256}))(t)
		keys := must(issuer.Keys(t.Context()))(t)
		if len(keys) != c.published || (token.Headers[0].KeyID == first.ID) != c.firstSigns {
			t.Errorf("after %d hours: %d keys, and %s signs", c.hours, len(keys), token.Headers[0].KeyID)
		}
	}
}

func TestTheSubjectIsTheEnvironmentThePullRequestOrTheRef(t *testing.T) {
	for _, c := range [][3]string{
		{"push", "", "repo:a/b:ref:refs/heads/main"},
		{"pull_request", "", "repo:a/b:pull_request"},
		{"pull_request_target", "", "repo:a/b:pull_request"},
		{"pull_request", "live", "repo:a/b:environment:live"},
	} {
		github := expr.ObjectOf(map[string]string{"repository": "a/b", "ref": "refs/heads/main", "event_name": c[0]})
		if got := (Job{Github: github.Value(), Environment: c[1]}).claims()["sub"]; got != c[2] {
			t.Errorf("%v: got %s", c, got)
		}
	}
}
