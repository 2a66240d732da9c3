package mask

import (
	"bytes"
	"encoding/binary"
)

const (
	gram       = 4
	filterBits = 18
)

// strides go from the fastest search, which needs the longest patterns.
var strides = [...]int{13, 5}

// index knows each pattern by its first `stride` grams. Wherever a pattern occurs, one
// of them starts at a multiple of stride, so a search reads only those offsets, and
// costs about the same for one secret as for hundreds.
type index struct {
	stride  int
	anchors map[uint32][]anchor
	filter  [1 << filterBits / 8]byte
}

type anchor struct {
	pattern []byte
	offset  int
}

func hash(key uint32) uint32 { return key * 0x9E3779B1 >> (32 - filterBits) }

func (x *index) add(pattern []byte) {
	for offset := range x.stride {
		key := binary.LittleEndian.Uint32(pattern[offset:])
		x.anchors[key] = append(x.anchors[key], anchor{pattern, offset})
		x.filter[hash(key)/8] |= 1 << (hash(key) % 8)
	}
}

// search appends every occurrence in text, overlapping ones too.
func (x *index) search(found []span, text []byte) []span {
	for i := x.candidate(text, 0); i >= 0; i = x.candidate(text, i+x.stride) {
		for _, a := range x.anchors[binary.LittleEndian.Uint32(text[i:])] {
			if start := i - a.offset; start >= 0 && bytes.HasPrefix(text[start:], a.pattern) {
				found = append(found, span{start, start + len(a.pattern)})
			}
		}
	}
	return found
}

// candidate returns the first offset from i on whose gram may be known, or -1.
//
//go:noinline
func (x *index) candidate(text []byte, i int) int {
	for stride := x.stride; i+gram <= len(text); i += stride {
		if h := hash(binary.LittleEndian.Uint32(text[i : i+gram])); x.filter[h/8]&(1<<(h%8)) != 0 {
			return i
		}
	}
	return -1
}
