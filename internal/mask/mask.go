// Package mask hides secrets, and the forms that programs turn them into, in text.
package mask

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
)

// Replacement stands where a secret was.
const Replacement = "***"

// A pattern of at least gram+stride-1 bytes is indexed by its first `stride` grams.
// One of them must then fall on a multiple of stride, so a search reads only those
// offsets, and costs the same for one secret as for a thousand.
const (
	gram       = 4
	stride     = 5
	filterBits = 18
)

type anchor struct {
	pattern []byte
	offset  int
}

// Masker holds a growing set of secrets. The zero value is ready, and safe for concurrent use.
type Masker struct {
	mu      sync.RWMutex
	known   map[string]bool
	short   [][]byte
	anchors map[uint32][]anchor
	filter  *[1 << filterBits / 64]uint64
	longest int
}

// Add hides a secret from now on.
func (m *Masker) Add(secret string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, form := range forms(secret) {
		if !m.known[form] {
			m.index(form)
		}
	}
}

func (m *Masker) index(form string) {
	if m.known == nil {
		m.known, m.anchors, m.filter = map[string]bool{}, map[uint32][]anchor{}, new([1 << filterBits / 64]uint64)
	}
	pattern := []byte(form)
	m.known[form], m.longest = true, max(m.longest, len(pattern))
	if len(pattern) < gram+stride-1 {
		m.short = append(m.short, pattern)
		return
	}
	for offset := range stride {
		key := binary.LittleEndian.Uint32(pattern[offset:])
		m.anchors[key] = append(m.anchors[key], anchor{pattern, offset})
		m.filter[hash(key)/64] |= 1 << (hash(key) % 64)
	}
}

func hash(key uint32) uint32 { return key * 0x9E3779B1 >> (32 - filterBits) }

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
	if filter := m.filter; len(m.anchors) > 0 {
		for i := 0; i+gram <= len(text); i += stride {
			key := binary.LittleEndian.Uint32(text[i:])
			if h := hash(key); filter[h/64]&(1<<(h%64)) == 0 {
				continue
			}
			for _, a := range m.anchors[key] {
				if start := i - a.offset; start >= 0 && bytes.HasPrefix(text[start:], a.pattern) {
					found = append(found, span{start, start + len(a.pattern)})
				}
			}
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

// Finds reports whether text holds a secret.
func (m *Masker) Finds(text []byte) bool { return len(m.spans(text)) > 0 }

// Bytes returns text with its secrets hidden; text itself when it holds none.
func (m *Masker) Bytes(text []byte) []byte {
	spans := m.spans(text)
	if len(spans) == 0 {
		return text
	}
	out, done := make([]byte, 0, len(text)), 0
	for _, s := range spans {
		out, done = append(append(out, text[done:s.start]...), Replacement...), s.end
	}
	return append(out, text[done:]...)
}

// String returns text with its secrets hidden.
func (m *Masker) String(text string) string { return string(m.Bytes([]byte(text))) }
