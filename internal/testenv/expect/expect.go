// Package expect holds the assertions that the end-to-end tests share.
package expect

import (
	"baton/internal/workflow/expr"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// Equal checks that two values are deeply equal.
func Equal[T any](tb testing.TB, want, got T) {
	tb.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		tb.Errorf("(-want +got):\n%s", diff)
	}
}

// NoError ends the test if there is an error.
func NoError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Text checks that a text contains each part. A part that starts with "!" must be absent instead.
func Text(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		wanted, negated := strings.CutPrefix(part, "!")
		if strings.Contains(text, wanted) == negated {
			tb.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// Queries evaluates each key as a workflow expression over the members of a JSON object, and compares the result with its value.
func Queries(tb testing.TB, document string, wants map[string]string) {
	tb.Helper()
	for query, want := range wants {
		got, err := EvalJSON(document, query)
		if got != want || err != nil {
			tb.Errorf("%s is %q, want %q (%v)", query, got, want, err)
		}
	}
}

// Query is EvalJSON for a query that must be valid.
func Query(tb testing.TB, document, query string) string {
	tb.Helper()
	value, err := EvalJSON(document, query)
	if err != nil {
		tb.Fatalf("%s: %v, in:\n%.3000s", query, err, document)
	}
	return value
}

// EvalJSON evaluates a workflow expression whose contexts are the members of a JSON object.
func EvalJSON(document, query string) (string, error) {
	members, err := expr.ParseJSON(document)
	if err != nil {
		return "", err
	}
	parsed, err := expr.Parse(query, expr.Vocabulary{Contexts: members.Object().Keys()})
	if err != nil {
		return "", err
	}
	value, err := parsed.Eval(expr.Contexts{Object: members.Object()}, expr.DefaultMemory)
	if err != nil {
		return "", err
	}
	return value.String(), nil
}

// Eventually waits, for a minute at most, for something that another process brings about.
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	deadline := time.Now().Add(time.Minute)
	for !holds() {
		if time.Now().After(deadline) {
			tb.Fatal("gave up waiting until " + what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Nowhere checks that no file under a folder holds any of the secrets.
func Nowhere(tb testing.TB, dir string, secrets ...string) {
	tb.Helper()
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // A folder, or a file that has just gone, holds nothing.
		for _, secret := range secrets {
			if bytes.Contains(content, []byte(secret)) {
				tb.Errorf("%s holds %s", path, secret)
			}
		}
		return nil
	})
}
