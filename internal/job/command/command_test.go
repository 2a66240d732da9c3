package command_test

import (
	"baton/internal/job/command"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func known(name string) bool { return name == "error" }

func TestParse(t *testing.T) {
	type properties = map[string]string
	errorWith := func(p properties, data string) command.Command {
		return command.Command{Name: "error", Properties: p, Data: data}
	}
	for line, want := range map[string]command.Command{
		"::error::plain": errorWith(properties{}, "plain"),
		"  ::ERROR File=a%3Ab,line=1,x=::a::b%0A": errorWith(properties{"file": "a:b", "line": "1"}, "a::b\n"),
		"::error::%250A %3A":                      errorWith(properties{}, "%0A %3A"),
		"text ##[error file=a%3Bb;line=2]old%5D":  errorWith(properties{"file": "a;b", "line": "2"}, "old]"),
		"text ::error::not at the start":          {},
		"::unknown::x":                            {},
		"::error":                                 {},
	} {
		got, ok := command.Parse([]byte(line), known)
		if ok != (want.Name != "") || ok && !cmp.Equal(got, want) {
			t.Errorf("%q gives %+v, %t", line, got, ok)
		}
	}
}

func TestParseAssignments(t *testing.T) {
	got, err := command.ParseAssignments("a=1<<2\n\nb<<E=\nx\n\nE=\nc<<E\nE\n d = \"q\" # kept\r\n", 9)
	want := []command.Assignment{{"a", "1<<2"}, {"b", "x\n"}, {"c", ""}, {" d ", " \"q\" # kept\r"}}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(err, diff)
	}
	for _, text := range []string{"s3cret", "=s3cret", "a<<\ns3cret", "a<<E\ns3cretE\n"} {
		if _, err := command.ParseAssignments(text, 9); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gives the error %v", text, err)
		}
	}
}

func TestParseDeclaration(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for line, want := range map[string]command.Declaration{
		"dist/a.whl":          {Path: "dist/a.whl"},
		"FILE://a@" + digest:  {Path: "a@" + digest},
		"a@sha256:abc":        {Path: "a@sha256:abc"},
		"oci://r/a@" + digest: {Image: "r/a", Digest: digest},
		"oci://r/a:1":         {},
		"s3://a":              {},
		"a=b":                 {},
		"file://":             {},
	} {
		if got, err := command.ParseDeclaration(line); got != want || (err != nil) != (want == command.Declaration{}) {
			t.Errorf("%q gives %+v, %v", line, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("::error a=b::c\nx<<E\ny\nE\n##[error]z")
	f.Fuzz(func(t *testing.T, text string) {
		if _, ok := command.Parse([]byte(text), known); ok && !command.MayHold([]byte(text)) {
			t.Error("MayHold misses a command")
		}
		assignments, _ := command.ParseAssignments(text, 9)
		for _, a := range assignments {
			if a.Name == "" || !strings.Contains(text, a.Value) {
				t.Errorf("made up %+v", a)
			}
		}
	})
}
