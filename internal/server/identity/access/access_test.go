//go:build unix

package access_test

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/testenv/databasetest"
	"baton/internal/testenv/expect"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestARoleAllowsItselfAndThoseBelowIt(t *testing.T) {
	for role, want := range map[access.Role][]access.Role{
		"":            nil,
		access.Read:   {access.Read},
		access.Write:  {access.Read, access.Write},
		access.Admin:  {access.Read, access.Write, access.Admin},
		access.Runner: {access.Runner},
	} {
		allowed := slices.DeleteFunc(access.Roles(), func(needed access.Role) bool { return !role.Allows(needed) })
		if !slices.Equal(want, allowed) {
			t.Errorf("%q allows %v", role, allowed)
		}
	}
}

func TestOnlyThePagesShowAPublicRepositoryToStrangers(t *testing.T) {
	public := repos.Repository{Public: repos.PublicRuns}
	private := repos.Repository{Public: repos.PublicNothing}
	stranger := access.Caller{OnPage: true}

	expect.NoError(t, stranger.RequireSight(public, repos.PublicRuns))
	for name, refusal := range map[string]error{
		"the logs of a repository that shows its runs": stranger.RequireSight(public, repos.PublicLogs),
		"a private repository":                         stranger.RequireSight(private, repos.PublicRuns),
		"a repository that does not exist":             stranger.RequireSight(repos.Repository{}, repos.PublicRuns),
	} {
		if !errors.Is(refusal, access.ErrSignIn) {
			t.Errorf("%s: %v", name, refusal)
		}
	}
	expect.Equal(t, false, access.Caller{}.Sees(public, repos.PublicRuns))
	expect.Equal(t, true, access.Caller{Token: access.Token{Role: access.Read}}.Sees(private, repos.PublicLogs))
}

func TestASessionEndsWithItsLifetimeOrWithItsToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		tokens := access.NewStore(databasetest.Open(t))
		signIn := func(name string, tokenLife, sessionLife time.Duration) string {
			token, _, err := tokens.Create(ctx, name, access.Read, tokenLife)
			expect.NoError(t, err)
			key, err := tokens.OpenSession(ctx, token, sessionLife)
			expect.NoError(t, err)
			return key
		}
		sessions := map[string]string{
			"<nil>":                      signIn("lasting", 0, 3*time.Hour),
			"the session has ended":      signIn("brief", 0, time.Hour),
			"the token has expired":      signIn("expiring", time.Hour, 3*time.Hour),
			"the token has been revoked": signIn("revoked", 0, 3*time.Hour),
		}

		expect.NoError(t, tokens.Revoke(ctx, "REVOKED"))
		time.Sleep(2 * time.Hour)
		for want, key := range sessions {
			_, err := tokens.SessionHolder(ctx, key)
			expect.Equal(t, want, fmt.Sprint(err))
		}
	})
}

func TestAnAdoptedTokenReplacesItsNamesakeAndStaysRevoked(t *testing.T) {
	ctx := t.Context()
	tokens := access.NewStore(databasetest.Open(t))
	works := func(text string) bool {
		_, err := tokens.Authenticate(ctx, text)
		return err == nil
	}

	expect.NoError(t, tokens.Adopt(ctx, "admin", access.Admin, "first"))
	expect.NoError(t, tokens.Adopt(ctx, "admin", access.Admin, "second"))
	expect.NoError(t, tokens.Adopt(ctx, "admin", access.Admin, "first"))
	expect.Equal(t, []bool{false, true, false}, []bool{works("first"), works("second"), works("")})

	_, _, err := tokens.Create(ctx, "Admin", access.Read, 0)
	expect.Equal(t, usererr.Conflict, usererr.KindOf(err))
	_, _, err = tokens.Create(ctx, "a b", access.Read, 0)
	expect.Equal(t, usererr.Invalid, usererr.KindOf(err))
}
