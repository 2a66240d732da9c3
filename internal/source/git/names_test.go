package git

import "testing"

func TestParseRemote(t *testing.T) {
	for remote, want := range map[string][2]string{
		"git@github.com:acme/widgets.git":         {"git@github.com:acme/widgets.git", "acme/widgets"},
		"ssh://git@host:2222/group/acme/widgets/": {"ssh://git@host:2222/group/acme/widgets/", "acme/widgets"},
		"https://token@github.com/acme/widgets":   {"https://github.com/acme/widgets", "acme/widgets"},
		"/srv/git/widgets.git":                    {},
		"file:///srv/git/widgets.git":             {},
		`C:/git/widgets`:                          {},
		"":                                        {},
	} {
		if clean, name := parseRemote(remote); [2]string{clean, name} != want {
			t.Errorf("%q gives %q, %q", remote, clean, name)
		}
	}
}

func TestStorageKey(t *testing.T) {
	for remote, want := range map[string]string{
		"git@github.com:A/b.git":       "github.com/a/b",
		"https://GitHub.com/A/b":       "github.com/a/b",
		"ssh://git@ghes.test:2222/A/b": "ghes.test/a/b",
		"":                             "server.test/a/b",
	} {
		if got := (&Repository{Remote: remote, Name: "local/x"}).StorageKey("https://server.test", "A/b"); got != want {
			t.Errorf("%q gives %q", remote, got)
		}
	}
	key := func(root string) string {
		return (&Repository{Root: root, Name: "local/app"}).StorageKey("", "local/app")
	}
	if key("/one/app") == key("/two/app") {
		t.Error("two folders of one name share a key")
	}
}
