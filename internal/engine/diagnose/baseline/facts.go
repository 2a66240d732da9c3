package baseline

import (
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/result"
	"bytes"
	"cmp"
	"hash/fnv"
	"slices"
	"strings"
)

// These bound the facts of one log. Packages have a lower bound, which leaves some room for the other facts.
const (
	maxFacts        = 2100
	maxPackageFacts = 2000
	// maxVersions is how many versions of one thing are kept.
	maxVersions   = 8
	maxNameLength = 120
	// maxVersionLength has room for a digest.
	maxVersionLength = 72
	maxHeading       = 160
)

// fact says that a log showed a version of something.
type fact struct {
	family  family
	name    string
	version string
	// installed says that the job installed it, and did not just find or list it.
	installed bool
}

// subject is the same for all spellings of a name that its family takes for one.
func (f fact) subject() fingerprint {
	name := f.name
	switch f.family {
	case python:
		name = strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(name), "_", "-"), ".", "-")
	case images:
		name = strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(name, "docker.io/"), "library/"), ":latest")
	}
	hash := fnv.New64a()
	hash.Write([]byte(f.family.id + " " + name))
	return fingerprintOf(hash.Sum64())
}

// shownDigits is how much of a digest or a commit is kept. Docker shows as many digits.
const shownDigits = 12

// shortVersion returns the version, with a digest or a commit cut to shownDigits.
func (f fact) shortVersion() string {
	switch f.family {
	case images:
		return f.version[:len("sha256:")+shownDigits]
	case actions:
		return f.version[:shownDigits]
	}
	return f.version
}

// facts collects what a log shows, in bounded memory.
type facts struct {
	all      []fact
	versions map[fingerprint][]string
	// partial says that the log may have shown more.
	partial bool
	// heading is the line that the present line is below, and below is the matcher of that heading.
	heading []byte
	below   *matcher
}

// read takes the next line, without its wrappers.
func (f *facts) read(text []byte) {
	text = bytes.TrimSpace(text)
	if len(text) == 0 {
		return
	}
	if f.below != nil {
		if f.match(f.below, slices.Concat(f.heading, []byte("\n"), text)) {
			return
		}
		f.below = nil
	}
	for m := range matchersFor(text) {
		switch {
		case !m.form.isHeading:
			f.match(m, text)
		case len(text) <= maxHeading:
			f.heading = append(f.heading[:0], text...)
			f.below = m
		}
	}
}

// match notes what a text shows in one form, and reports whether it has that form.
func (f *facts) match(m *matcher, text []byte) bool {
	// The splitter takes the middle out of a very long line, and what it joins there is no fact.
	const (
		roomForPrefixes = 256
		nearJoint       = 2
	)
	joint := -1
	if len(text) > 2*logline.MaxLength-roomForPrefixes {
		joint = len(text) - logline.MaxLength
		f.partial = true
	}

	pattern := m.regexp()
	matches := pattern.FindAllSubmatchIndex(text, -1)
	for _, groups := range matches {
		touchesJoint := joint >= 0 && groups[0] <= joint+nearJoint && joint-nearJoint <= groups[1]
		if touchesJoint {
			continue
		}
		f.note(fact{
			family:    m.form.family,
			name:      string(pattern.Expand(nil, []byte(cmp.Or(m.form.name, "$1")), text, groups)),
			version:   string(pattern.Expand(nil, []byte(cmp.Or(m.form.version, "$2")), text, groups)),
			installed: m.form.installs,
		})
	}
	return matches != nil
}

func (f *facts) note(found fact) {
	if found.name == "" || len(found.name) > maxNameLength || len(found.version) > maxVersionLength {
		return
	}
	subject := found.subject()
	known := f.versions[subject]
	if slices.Contains(known, found.version) || len(known) == maxVersions {
		return
	}
	isFull := len(f.all) >= maxFacts || len(f.all) >= maxPackageFacts && found.family.kind == result.ChangePackage
	if isFull {
		f.partial = true
		return
	}

	if f.versions == nil {
		f.versions = map[fingerprint][]string{}
	}
	f.versions[subject] = append(known, found.version)
	f.all = append(f.all, found)
}

// stored returns the facts as a sketch has them, less those that hold a secret.
func (f *facts) stored(isSecret func(text string) bool) (versions map[fingerprint][]string, partial bool) {
	versions = map[fingerprint][]string{}
	partial = f.partial
	for _, each := range f.all {
		if isSecret(each.version) {
			partial = true
			continue
		}
		subject := each.subject()
		versions[subject] = append(versions[subject], each.shortVersion())
	}
	return versions, partial
}
