package job

import (
	"baton/internal/base/logs"
	"baton/internal/base/mask"
	"bytes"
	"strings"
	"sync"
	"sync/atomic"
)

// redactor hides the job's secrets in text. It is safe for concurrent use.
type redactor struct {
	masker mask.Masker

	// mu guards known, learnt and budget.
	mu    sync.Mutex
	known map[string]bool
	// learnt is Progress.Masks.
	learnt *[]string
	budget maskBudget
	// overwhelmed is set once a step has named a secret that is beyond the budget.
	overwhelmed atomic.Bool
}

// newRedactor hides the secrets that the job was given, and those that it has learnt so far.
func newRedactor(given []string, learnt *[]string) *redactor {
	r := &redactor{known: map[string]bool{}, learnt: learnt}
	for _, secret := range given {
		r.masker.Add(secret)
		r.known[secret] = true
	}
	for _, secret := range *learnt {
		r.addWithinBudget(secret)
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

// coverage says how far a secret is hidden.
type coverage int

const (
	notHidden coverage = iota
	// hiddenWhole leaves out the secret's base64 where that is wrapped.
	hiddenWhole
	hiddenInPieces
)

// addFromStep is like add for a secret that a step names, of which a job may have only so many.
func (r *redactor) addFromStep(secret string) coverage {
	r.mu.Lock()
	defer r.mu.Unlock()
	if secret == "" || r.known[secret] {
		return hiddenInPieces
	}
	lines := 1 + max(strings.Count(secret, "\n"), strings.Count(secret, "\r"))
	if !r.budget.spend(len(secret), lines) {
		r.overwhelmed.Store(true)
		return notHidden
	}
	*r.learnt = append(*r.learnt, secret)
	return r.addWithinBudget(secret)
}

// addWithinBudget hides a secret as far as the budget allows. The caller holds the lock.
func (r *redactor) addWithinBudget(secret string) coverage {
	r.known[secret] = true
	if !r.budget.spendOnFragments(len(secret)) {
		r.masker.AddWhole(secret)
		return hiddenWhole
	}
	r.masker.Add(secret)
	return hiddenInPieces
}

// isOverwhelmed reports whether there is a secret that is not hidden. Nothing more that the steps say may then be shown.
func (r *redactor) isOverwhelmed() bool { return r.overwhelmed.Load() }

// holds reports whether text has, or may have, a whole secret in it.
func (r *redactor) holds(text string) bool { return r.isOverwhelmed() || r.masker.Holds(text) }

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
