//go:build unix

package repos_test

import (
	"baton/internal/base/usererr"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"baton/internal/testenv/databasetest"
	"baton/internal/testenv/expect"
	"fmt"
	"strings"
	"testing"
	"time"
)

func openVault(t *testing.T, db database.DB) *secrets.Vault {
	vault, err := secrets.Open(t.Context(), db, secrets.NewKey(), false)
	expect.NoError(t, err)
	return vault
}

func insert(t *testing.T, db database.DB) repos.Repository {
	r := repos.Repository{ID: 1, Name: "Acme/Models", Created: database.At(time.Now())}
	expect.NoError(t, db.Write(t.Context(), r.Insert))
	return r
}

func TestCredentialsLeaveTheURLAndDoNotFollowItToAnotherHost(t *testing.T) {
	vault := openVault(t, databasetest.Open(t))
	r := repos.Repository{ID: 1}
	for _, step := range []struct{ given, url, credentials string }{
		{given: "https://ada:pw@a.test/x.git", url: "https://a.test/x.git", credentials: "ada:pw"},
		{given: "https://a.test/y.git", url: "https://a.test/y.git", credentials: "ada:pw"},
		{given: "https://b.test/y.git", url: "https://b.test/y.git"},
		{given: "https://word@b.test/y.git", url: "https://b.test/y.git", credentials: "x-access-token:word"},
		{given: "git@c.test:y.git", url: "git@c.test:y.git"},
	} {
		expect.NoError(t, r.Apply(repos.Settings{URL: &step.given}, vault))
		credentials, _ := r.UnsealCredentials(vault) // It fails if there are none.
		if r.URL != step.url || credentials != step.credentials {
			t.Errorf("after %s, the URL is %s with the credentials %q", step.given, r.URL, credentials)
		}
	}
}

func TestInvalidSettingsAreRefused(t *testing.T) {
	vault := openVault(t, databasetest.Open(t))
	for name, settings := range map[string]repos.Settings{
		"a URL like a flag":   {URL: new("--upload-pack=x:y")},
		"a relative path":     {URL: new("some/folder")},
		"a password for ssh":  {URL: new("ssh://ada:hunter2@a.test/x.git")},
		"credentials for ssh": {URL: new("git@a.test:x.git"), Credentials: new("hunter2")},
		"an exposure":         {Public: new(repos.Exposure("all"))},
		"a policy for forks":  {Forks: new(repos.ForkPolicy("trust"))},
		"permissions":         {DefaultPermissions: new("admin")},
	} {
		err := new(repos.Repository).Apply(settings, vault)
		if usererr.KindOf(err) != usererr.Invalid || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnEnvironmentAdmitsOnlyItsBranchesAndTags(t *testing.T) {
	rules := repos.Rules{Branches: []string{"main", "release/*"}, Tags: []string{"v*"}}
	for ref, admitted := range map[string]bool{
		"refs/heads/main":        true,
		"refs/heads/release/1":   true,
		"refs/heads/release/1/x": false,
		"refs/heads/v1":          false,
		"refs/tags/v1":           true,
		"refs/tags/main":         false,
		"refs/pull/1/merge":      false,
	} {
		if objection := rules.Admits(ref); (objection == "") != admitted {
			t.Errorf("%s: %q", ref, objection)
		}
		expect.Equal(t, "", repos.Rules{}.Admits(ref))
	}
}

func TestARefMovesOnlyFromWhereItIs(t *testing.T) {
	db := databasetest.Open(t)
	r := insert(t, db)
	var moved []bool
	expect.NoError(t, db.Write(t.Context(), func(tx *database.Tx) error {
		for _, move := range [][2]string{{"", "a"}, {"", "b"}, {"b", "c"}, {"a", "c"}, {"a", ""}, {"c", ""}} {
			moved = append(moved, r.MoveRef(tx, "refs/heads/main", move[0], move[1]))
		}
		return nil
	}))
	expect.Equal(t, []bool{true, false, false, true, false, true}, moved)
}

func TestAWorkflowKeepsItsIDAndItsNumbersWhenItLeavesTheDefaultBranch(t *testing.T) {
	ctx := t.Context()
	db := databasetest.Open(t)
	r := insert(t, db)
	setPresent := func(present ...repos.PresentWorkflow) []int64 {
		var numbers []int64
		expect.NoError(t, db.Write(ctx, func(tx *database.Tx) error {
			ids, err := r.SetPresentWorkflows(ctx, tx, present)
			if err != nil {
				return err
			}
			for _, id := range ids {
				number, err := repos.NextRunNumber(ctx, tx, id)
				if err != nil {
					return err
				}
				numbers = append(numbers, number)
			}
			return nil
		}))
		return numbers
	}
	ci := repos.PresentWorkflow{Path: "w/ci.yml", Name: "CI"}
	namesake := repos.PresentWorkflow{Path: "w/after.yml", Name: "ci"}

	setPresent(ci, namesake)
	setPresent(ci)
	expect.Equal(t, []int64{3, 2}, setPresent(ci, namesake))

	byFile, err := r.Workflow(ctx, db, "after.yml")
	expect.NoError(t, err)
	expect.Equal(t, 2, byFile.ID)
	_, err = r.Workflow(ctx, db, "Ci")
	expect.Text(t, fmt.Sprint(err), "2 workflows", "name the file")
}
