package mask

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	// gram is the length of the pieces by which patterns are looked up. One is read as a uint32.
	gram = 4
	// filterBits is the length of the hashes in an index's filter.
	filterBits = 18
	// growth is how many times as many anchors an index makes room for when it is full.
	growth = 4
)

// strides lists the stride of each index. The first gives the fastest search, and needs the longest patterns.
var strides = [...]int{13, 5}

// index knows each pattern by its first `stride` grams. Wherever a pattern occurs, one
// of them starts at a multiple of stride, so a search reads only those offsets, and
// costs about the same for one secret as for hundreds.
//
// Every job builds its own, so the anchors are chained in one slice, which is several times quicker to fill than a map.
type index struct {
	stride   int
	patterns [][]byte
	anchors  []anchor
	// chains gives the last anchor of each hash. It and anchor.next count from 1, and 0 ends a chain.
	chains []int32
	// filter has a bit set for the hash of every anchor. It rules out most offsets of a text at once.
	filter [1 << filterBits / 8]byte
}

// anchor says that the gram key lies at an offset in a pattern.
type anchor struct {
	key                   uint32
	pattern, offset, next int32
}

// mix spreads a gram over the high bits, by Fibonacci hashing.
func mix(key uint32) uint32 { return key * 0x9E3779B1 }

func hash(key uint32) uint32 { return mix(key) >> (32 - filterBits) }

// chain returns the place that holds the last anchor of the gram's chain.
func (x *index) chain(key uint32) *int32 {
	return &x.chains[uint64(mix(key))*uint64(len(x.chains))>>32]
}

func (x *index) add(pattern []byte) {
	linked := len(x.anchors)
	for offset := range x.stride {
		key := binary.LittleEndian.Uint32(pattern[offset:])
		x.anchors = append(x.anchors, anchor{key: key, pattern: int32(len(x.patterns)), offset: int32(offset)})
		x.filter[hash(key)/8] |= 1 << (hash(key) % 8)
	}
	x.patterns = append(x.patterns, pattern)
	if len(x.anchors) > len(x.chains) {
		x.anchors = slices.Grow(x.anchors, (growth-1)*len(x.anchors))
		x.chains = make([]int32, growth*len(x.anchors))
		linked = 0 // The new chains are empty, so every anchor is linked again.
	}
	for i := linked; i < len(x.anchors); i++ {
		last := x.chain(x.anchors[i].key)
		x.anchors[i].next = *last
		*last = int32(i + 1)
	}
}

// search appends every occurrence in text, overlapping ones too.
func (x *index) search(found []span, text []byte) []span {
	for i := x.candidate(text, 0); i >= 0; i = x.candidate(text, i+x.stride) {
		key := binary.LittleEndian.Uint32(text[i:])
		for n := *x.chain(key); n != 0; n = x.anchors[n-1].next {
			a := x.anchors[n-1]
			start := i - int(a.offset)
			if a.key == key && start >= 0 && bytes.HasPrefix(text[start:], x.patterns[a.pattern]) {
				found = append(found, span{start, start + len(x.patterns[a.pattern])})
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
