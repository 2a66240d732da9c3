// Package mask hides secrets, and the forms that programs turn them into, in text.
package mask

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

// Replacement stands where a secret was.
const Replacement = "***"

// Masker holds a growing set of secrets. The zero value is ready, and safe for concurrent use.
type Masker struct {
	mu sync.RWMutex
	// known holds every indexed form, as true if it was itself added as a secret.
	known map[string]bool
	// whole holds the forms of whole secrets, without their fragments.
	whole []string
	// short holds the patterns that are too short for any index.
	short [][]byte
	// indexes hold the other patterns, by the strides that their lengths allow.
	indexes [len(strides)]*index
	// longest is the length of the longest pattern.
	longest int
}

// Add hides a secret from now on.
func (m *Masker) Add(secret string) { m.addForms(secret, base64Fragments(secret)) }

// AddWhole is like Add, but does not look for the pieces that wrapping leaves of the secret's base64.
// Those take hundreds of times the size of the secret's first MaxFragmented bytes.
func (m *Masker) AddWhole(secret string) { m.addForms(secret, nil) }

func (m *Masker) addForms(secret string, fragments []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.known == nil {
		m.known = map[string]bool{}
	}
	if m.known[secret] {
		return
	}
	whole := wholeForms(secret)
	for i, form := range slices.Concat(whole, fragments) {
		if _, indexed := m.known[form]; !indexed {
			m.add(form)
			m.known[form] = false
		}
		if i < len(whole) {
			m.whole = append(m.whole, form)
		}
	}
	if _, isForm := m.known[secret]; isForm {
		m.known[secret] = true
	}
}

func (m *Masker) add(form string) {
	m.longest = max(m.longest, len(form))
	for i, stride := range strides {
		if len(form) >= gram+stride-1 {
			if m.indexes[i] == nil {
				m.indexes[i] = &index{stride: stride}
			}
			m.indexes[i].add([]byte(form))
			return
		}
	}
	m.short = append(m.short, []byte(form))
}

// span is the part of a text from start up to, but not including, end.
type span struct{ start, end int }

// spans returns what secrets cover in text, in order, with those that overlap or touch merged.
func (m *Masker) spans(text []byte) []span {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var found []span
	for _, pattern := range m.short {
		for from := 0; ; from++ {
			i := bytes.Index(text[from:], pattern)
			if i < 0 {
				break
			}
			from += i
			found = append(found, span{from, from + len(pattern)})
		}
	}
	for _, index := range m.indexes {
		if index != nil {
			found = index.search(found, text)
		}
	}
	return merge(found)
}

func merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	merged := spans[:0]
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.start <= merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// Holds reports whether text has a whole secret in some form. Unlike Finds, it is not
// set off by text that merely shares a few encoded bytes with one.
func (m *Masker) Holds(text string) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.ContainsFunc(m.whole, func(form string) bool { return strings.Contains(text, form) })
}

// Finds reports whether masking would change text.
func (m *Masker) Finds(text []byte) bool { return len(m.spans(text)) > 0 }

// Bytes returns text with its secrets hidden. If text holds none, it is returned itself and not copied.
func (m *Masker) Bytes(text []byte) []byte {
	spans := m.spans(text)
	if len(spans) == 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	done := 0
	for _, s := range spans {
		out = append(append(out, text[done:s.start]...), Replacement...)
		done = s.end
	}
	return append(out, text[done:]...)
}

// String returns text with its secrets hidden.
func (m *Masker) String(text string) string { return string(m.Bytes([]byte(text))) }
