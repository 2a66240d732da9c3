package dotenv_test

import (
	"baton/internal/cli/dotenv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParse(t *testing.T) {
	const text = "# comment\n\n" +
		"export A = x y  # note\n" +
		"B=p$ss#word=\n" +
		"C='a\\n\"\nb' # note\n" +
		"D=\"a\\n\\\"\\t\"\r\n" +
		"E=\r" +
		"F=last"
	got, err := dotenv.Parse("f", text)
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"A": "x y", "B": "p$ss#word=", "C": "a\\n\"\nb", "D": "a\n\"\\t", "E": "", "F": "last"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestErrorsNameTheLineAndNotItsText(t *testing.T) {
	for text, want := range map[string]string{
		"A='1\n2'\ns3cret\n": "f:3:1: expected NAME=value",
		"A=\"s3cret\n":       "f:1:3: the value's quote is never closed",
		"A=\"s3\"cret":       "f:1:3: there is text after",
		"A: s3cret":          "f:1:1: expected NAME=value",
	} {
		_, err := dotenv.Parse("f", text)
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "s3") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func FuzzQuotedValuesSurvive(f *testing.F) {
	f.Add("a \"b\"\n\\n # c")
	f.Fuzz(func(t *testing.T, value string) {
		_, _ = dotenv.Parse("f", value)
		value = strings.ReplaceAll(value, "\r", "") // A carriage return ends a line.
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value)
		if got, err := dotenv.Parse("f", `A="`+quoted+`"`); err != nil || got["A"] != value {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
