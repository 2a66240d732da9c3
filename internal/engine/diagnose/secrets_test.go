package diagnose

import (
	"regexp"
	"strings"
	"testing"
)

func TestEachFormOfSecretIsHiddenInItsExample(t *testing.T) {
	secret := strings.Repeat("X", 16)
	for _, form := range secretForms {
		example := strings.ReplaceAll(form.example, "SECRET", secret)
		if form.reason == "" || !regexp.MustCompile(`(?i)`+form.pattern).MatchString(example) {
			t.Errorf("%s does not match %q, or has no reason", form.pattern, example)
		}
		if got := Redact(example); strings.Contains(got, "XX") || !strings.Contains(got, hidden) {
			t.Errorf("%q became %q", example, got)
		}
	}
}

func TestTheTextAroundASecretStays(t *testing.T) {
	for text, want := range map[string]string{
		"clone https://me:pw@example.test/a.git failed": "clone https://***@example.test/a.git failed",
		"token=abcdef and --password abcdef are wrong":  "token=*** and --password *** are wrong",
		"set NCCL_DEBUG=INFO for more":                  "set NCCL_DEBUG=INFO for more",
	} {
		if got := Redact(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
