package expect_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"testing"
)

// recorder decorates a test, and notes a failure in place of reporting it.
type recorder struct {
	testing.TB
	failed bool
}

func (r *recorder) Errorf(string, ...any) { r.failed = true }

// An assertion that cannot fail would make every end-to-end test pass.
func TestEachAssertionFailsExactlyWhenItShould(t *testing.T) {
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, map[string]string{"deep/file": "holds hunter2"})
	text := func(parts ...string) func(testing.TB) {
		return func(tb testing.TB) { expect.Text(tb, "one two", parts...) }
	}
	query := func(query, want string) func(testing.TB) {
		return func(tb testing.TB) {
			expect.Queries(tb, `{"jobs": [{"n": 1}, {"n": 2}]}`, map[string]string{query: want})
		}
	}

	for name, c := range map[string]struct {
		assert func(testing.TB)
		fails  bool
	}{
		"present and absent": {text("one", "!three"), false},
		"missing text":       {text("one", "three"), true},
		"forbidden text":     {text("!two"), true},
		"right value":        {query("join(jobs.*.n)", "1,2"), false},
		"wrong value":        {query("jobs[0].n", "2"), true},
		"unknown member":     {query("steps", ""), true},
		"unequal":            {func(tb testing.TB) { expect.Equal(tb, []int{1}, []int{2}) }, true},
		"secret absent":      {func(tb testing.TB) { expect.Nowhere(tb, dir, "swordfish") }, false},
		"secret in a file":   {func(tb testing.TB) { expect.Nowhere(tb, dir, "swordfish", "hunter2") }, true},
	} {
		r := &recorder{TB: t}
		c.assert(r)
		if r.failed != c.fails {
			t.Errorf("%s: failed is %v", name, r.failed)
		}
	}
}
