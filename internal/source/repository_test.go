package source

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
