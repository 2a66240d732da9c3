// Package baseline keeps a compact sketch of a job that passed, with which a later failure is compared.
//
// A sketch holds no line of the log. It has hashes of the lines' shapes, and the versions that the log
// showed, under hashes of their names.
package baseline

import (
	"baton/internal/engine/diagnose/logline"
	"slices"
)

// Sketch is what is kept of a job's log. It does not change once it is made.
type Sketch struct {
	// shapes are sorted, and none is there twice.
	shapes []fingerprint
	// versions holds what the log showed of each subject, in the order in which it did.
	versions map[fingerprint][]string
	// partial says that some of the log's facts may be missing, so that nothing can be called new.
	partial bool
}

// fingerprint is a short hash. In a full sketch, about one new line in 260,000 is taken for an old one.
type fingerprint uint32

func fingerprintOf(hash uint64) fingerprint {
	return fingerprint(hash>>32) ^ fingerprint(hash)
}

// Saw reports whether the job printed a line of this shape. A nil Sketch saw nothing.
func (s *Sketch) Saw(shape logline.Shape) bool {
	if s == nil {
		return false
	}
	_, found := slices.BinarySearch(s.shapes, fingerprintOf(uint64(shape)))
	return found
}

// IsEmpty reports whether there is nothing in the sketch to compare with.
func (s *Sketch) IsEmpty() bool {
	return s == nil || len(s.shapes) == 0 && len(s.versions) == 0
}
