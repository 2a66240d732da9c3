package baseline

import (
	"baton/internal/base/pattern"
	"baton/internal/engine/diagnose/logline"
	"bytes"
	"iter"
	"regexp"
	"sync"
)

// matcher is a form, with one of its starts. Its pattern is compiled once some line needs it.
type matcher struct {
	form   *form
	start  string
	regexp func() *regexp.Regexp
}

type matchers struct {
	byFirstByte  [256][]*matcher
	withoutStart []*matcher
}

var allMatchers = sync.OnceValue(func() *matchers {
	all := &matchers{}
	for i := range forms {
		f := &forms[i]
		compile := pattern.Lazy(f.pattern)
		for _, start := range f.starts {
			first := start[0]
			all.byFirstByte[first] = append(all.byFirstByte[first], &matcher{form: f, start: start, regexp: compile})
		}
		if f.starts == nil {
			all.withoutStart = append(all.withoutStart, &matcher{form: f, regexp: compile})
		}
	}
	return all
})

// matchersFor yields the matchers whose patterns are worth trying on a line. The line must not be empty.
func matchersFor(text []byte) iter.Seq[*matcher] {
	return func(yield func(*matcher) bool) {
		all := allMatchers()
		for _, m := range all.byFirstByte[text[0]] {
			if logline.HasPrefix(text, m.start) && bytes.Contains(text, []byte(m.form.holds)) && !yield(m) {
				return
			}
		}

		rest := text
		for len(rest) > 0 && isInName(rest[0]) {
			rest = rest[1:]
		}
		for _, m := range all.withoutStart {
			if logline.HasPrefix(rest, m.form.afterName) && bytes.Contains(rest, []byte(m.form.holds)) && !yield(m) {
				return
			}
		}
	}
}

func isInName(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '.' || c == '+' || c == '-'
}
