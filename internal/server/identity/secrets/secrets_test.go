//go:build unix

package secrets_test

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/secrets"
	"baton/internal/storage/database"
	"baton/internal/testenv/databasetest"
	"baton/internal/testenv/expect"
	"errors"
	"strings"
	"testing"
)

func open(t *testing.T, db database.DB, key secrets.Key) *secrets.Vault {
	t.Helper()
	vault, err := secrets.Open(t.Context(), db, key, false)
	expect.NoError(t, err)
	return vault
}

// valueOf returns the secret KEY as a job with some scopes would get it.
func valueOf(t *testing.T, db database.DB, vault *secrets.Vault, scopes ...secrets.Scope) string {
	t.Helper()
	values, err := vault.Values(t.Context(), db, secrets.Secrets, scopes...)
	expect.NoError(t, err)
	return values.Get("KEY").String()
}

func TestTheNarrowerScopeWinsAndARepositoryTakesItsEnvironmentsAlong(t *testing.T) {
	db := databasetest.Open(t)
	vault := open(t, db, secrets.NewKey())
	live := secrets.Environment("acme/models", "Live")
	for _, scope := range []secrets.Scope{secrets.Of("Acme"), secrets.Of("acme/Models"), secrets.Of("acme/models2"), live} {
		expect.NoError(t, vault.Set(t.Context(), secrets.Secrets, scope, "key", "of "+string(scope)))
	}
	expect.Equal(t, "of acme/models", valueOf(t, db, vault, secrets.Around("acme/models")...))

	expect.NoError(t, db.Write(t.Context(), func(tx *database.Tx) error {
		secrets.Drop(tx, secrets.Of("acme/models"))
		return nil
	}))
	expect.Equal(t, "of acme", valueOf(t, db, vault, append(secrets.Around("acme/models"), live)...))
	expect.Equal(t, "of acme/models2", valueOf(t, db, vault, secrets.Around("acme/models2")...))
}

func TestAnotherKeyIsRefusedUnlessTheSecretsMayBeForgotten(t *testing.T) {
	db := databasetest.Open(t)
	key := secrets.NewKey()
	expect.NoError(t, open(t, db, key).Set(t.Context(), secrets.Secrets, "acme", "KEY", "hunter2"))

	if _, err := secrets.Open(t.Context(), db, secrets.NewKey(), false); !errors.Is(err, secrets.ErrWrongKey) {
		t.Fatal(err)
	}
	expect.Equal(t, "hunter2", valueOf(t, db, open(t, db, key), "acme"))

	vault, err := secrets.Open(t.Context(), db, secrets.NewKey(), true)
	expect.NoError(t, err)
	expect.Equal(t, "", valueOf(t, db, vault, "acme"))

	// What another package would lose counts too.
	loses := func(*database.Tx) bool { return true }
	if _, err := secrets.Open(t.Context(), db, secrets.NewKey(), false, loses); !errors.Is(err, secrets.ErrWrongKey) {
		t.Error(err)
	}
}

func TestSealedTextOpensOnlyUnderItsLabel(t *testing.T) {
	vault := open(t, databasetest.Open(t), secrets.NewKey())
	sealed := vault.Seal("one", "hunter2")
	text, err := vault.Unseal("one", sealed)
	expect.NoError(t, err)
	expect.Equal(t, "hunter2", text)
	if _, err := vault.Unseal("two", sealed); err == nil {
		t.Error("it opened under another label")
	}
}

func TestNamesAndValuesAreChecked(t *testing.T) {
	for _, c := range []struct {
		name, value string
		want        usererr.Kind
	}{
		{name: "_a1", value: strings.Repeat("x", secrets.MaxValue), want: usererr.None},
		{name: "github_token", want: usererr.None},
		{name: "github_sha", want: usererr.Invalid},
		{name: "1st", want: usererr.Invalid},
		{name: "a", value: "\xff", want: usererr.Invalid},
		{name: "a", value: strings.Repeat("x", secrets.MaxValue+1), want: usererr.TooLarge},
	} {
		if err := secrets.Check(c.name, c.value); usererr.KindOf(err) != c.want {
			t.Errorf("%s with %d bytes: %v", c.name, len(c.value), err)
		}
	}
}
