package web

import (
	"baton/internal/base/logs"
	"baton/internal/server/identity/access"
	"baton/internal/testenv/expect"
	"fmt"
	"testing"
	"time"
)

func TestALogLineKeepsItsLookAndLosesItsMarker(t *testing.T) {
	stored := func(text string) []byte { return logs.Stamp(nil, time.Unix(3723, 0), 4, []byte(text+"\n")) }
	for text, want := range map[string]string{
		"plain":                          " [{ plain}]",
		"##[error]broke":                 "error [{ broke}]",
		"10%\r100%":                      " [{ 100%}]",
		"a\x1b[1;31mb\x1b[22mc\x1b[0md":  " [{ a} {c1 bold b} {c1 c} { d}]",
		"\x1b[48;5;4;4mx":                " [{underline x}]",
		"\x1b[38;2;0;255;0mx\x1b[39;92m": " [{c2 x}]",
	} {
		line := parseLine(1, stored(text))
		expect.Equal(t, want, fmt.Sprint(line.kind, " ", line.spans))
		expect.Equal(t, "01:02:03 4", line.clock+" "+line.step)
	}
}

func TestABrowserIsSentOnOnlyWithinThisSite(t *testing.T) {
	expect.Equal(t, "/fleet?a=b", ownPath("/fleet?a=b"))
	for _, address := range []string{"", "https://other.test", "//other.test", `/\other.test`, "/\t/other.test"} {
		expect.Equal(t, "/", ownPath(address))
	}
}

func TestSomeoneGetsTheHighestRoleThatIsGrantedToThem(t *testing.T) {
	provider := Provider{Grants: []Grant{
		{Role: access.Admin, Who: "Ada@acme.test"},
		{Role: access.Read, Who: "@acme.test"},
		{Role: access.Write, Who: "group:ml"},
	}}
	expect.Equal(t, access.Admin, provider.roleOf(claims{Email: "ada@ACME.test", Verified: true}))
	expect.Equal(t, access.Read, provider.roleOf(claims{Email: "bob@acme.test", Verified: true}))
	expect.Equal(t, access.Write, provider.roleOf(claims{Email: "ada@acme.test", Groups: []string{"ml"}}))
	expect.Equal(t, "", provider.roleOf(claims{Email: "ada@notacme.test", Verified: true}))
}
