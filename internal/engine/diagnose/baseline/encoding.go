package baseline

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"
)

// MaxSize is above the size of any sketch that Encode returns.
const MaxSize = 256 << 10

// header ends in the version of the format. That must change whenever a line gets another shape, or a fact another subject.
const header = "BSK\x01"

// Encode returns the stored form of a sketch, which docs/baseline.md describes.
func (s *Sketch) Encode() []byte {
	out := []byte(header)
	if s.partial {
		out = append(out, 1)
	} else {
		out = append(out, 0)
	}

	// The shapes are sorted, so each is stored as its distance from the one before.
	out = binary.AppendUvarint(out, uint64(len(s.shapes)))
	var previous fingerprint
	for _, shape := range s.shapes {
		out = binary.AppendUvarint(out, uint64(shape-previous))
		previous = shape
	}

	for _, subject := range slices.Sorted(maps.Keys(s.versions)) {
		for _, version := range s.versions[subject] {
			out = binary.BigEndian.AppendUint32(out, uint32(subject))
			out = append(out, byte(len(version)))
			out = append(out, version...)
		}
	}
	return binary.BigEndian.AppendUint32(out, crc32.ChecksumIEEE(out))
}

// Decode is the inverse of Encode. It returns nil for a sketch that is damaged or of another version,
// since a job runs just as well without one.
func Decode(stored []byte) *Sketch {
	end := len(stored) - crc32.Size
	if end <= len(header) || len(stored) > MaxSize || !bytes.HasPrefix(stored, []byte(header)) {
		return nil
	}
	if binary.BigEndian.Uint32(stored[end:]) != crc32.ChecksumIEEE(stored[:end]) {
		return nil
	}

	shapes, rest, ok := decodeShapes(stored[len(header)+1 : end])
	if !ok {
		return nil
	}
	versions, ok := decodeVersions(rest)
	if !ok {
		return nil
	}
	return &Sketch{shapes: shapes, versions: versions, partial: stored[len(header)] != 0}
}

func decodeShapes(data []byte) (shapes []fingerprint, rest []byte, ok bool) {
	count, size := binary.Uvarint(data)
	if size <= 0 || count > maxShapes {
		return nil, nil, false
	}
	rest = data[size:]
	var shape uint64
	for range count {
		gap, size := binary.Uvarint(rest)
		if size <= 0 || gap > math.MaxUint32-shape {
			return nil, nil, false
		}
		shape += gap
		shapes = append(shapes, fingerprint(shape))
		rest = rest[size:]
	}
	return shapes, rest, true
}

func decodeVersions(data []byte) (versions map[fingerprint][]string, ok bool) {
	const subjectSize = 4
	versions = map[fingerprint][]string{}
	for count := 0; len(data) > 0; count++ {
		if len(data) <= subjectSize || count == maxFacts {
			return nil, false
		}
		subject := fingerprint(binary.BigEndian.Uint32(data))
		length := int(data[subjectSize])
		data = data[subjectSize+1:]
		if length > len(data) || !isVersion(string(data[:length])) {
			return nil, false
		}
		versions[subject] = append(versions[subject], string(data[:length]))
		data = data[length:]
	}
	return versions, true
}

// isVersion keeps a sketch that someone else has made from putting any text that they like into a finding.
func isVersion(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.+~:!- "
	return text != "" && len(text) <= maxVersionLength && strings.Trim(text, allowed) == ""
}
