package job

import (
	"baton/internal/base/logs"
	"baton/internal/base/mask"
	"bytes"
	"slices"
	"sync"
)

// redactor hides the job's secrets in text. It is safe for concurrent use.
type redactor struct {
	masker mask.Masker

	// mu guards known and learnt.
	mu    sync.Mutex
	known map[string]bool
	// learnt is Progress.Masks.
	learnt *[]string
}

// newRedactor hides the secrets that the job was given, and those that it has learnt so far.
func newRedactor(given []string, learnt *[]string) *redactor {
	r := &redactor{known: map[string]bool{}, learnt: learnt}
	for _, secret := range slices.Concat(given, *learnt) {
		r.masker.Add(secret)
		r.known[secret] = true
	}
	return r
}

// add hides a secret from now on.
func (r *redactor) add(secret string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if secret == "" || r.known[secret] {
		return
	}
	r.masker.Add(secret)
	r.known[secret] = true
	*r.learnt = append(*r.learnt, secret)
}

// holds reports whether text has a whole secret in it.
func (r *redactor) holds(text string) bool { return r.masker.Holds(text) }

// hide masks lines. Colour codes can sit inside a secret, as after grep --color, and
// a terminal would put the secret together again. Such a line loses its colours.
func (r *redactor) hide(lines []byte) []byte {
	lines = r.masker.Bytes(lines)
	hasColours := bytes.IndexByte(lines, '\x1b') >= 0
	if !hasColours || !r.masker.Finds([]byte(logs.Plain(string(lines)))) {
		return lines
	}
	var out []byte
	for line := range bytes.Lines(lines) {
		if plain := []byte(logs.Plain(string(line))); r.masker.Finds(plain) {
			line = r.masker.Bytes(plain)
		}
		out = append(out, line...)
	}
	return out
}

func (r *redactor) hideText(text string) string { return string(r.hide([]byte(text))) }
