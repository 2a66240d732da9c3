package sandbox

import (
	"fmt"
	"slices"
	"strings"
)

// LogImage says which content an image's name stood for, so that a later failure can be compared with this job.
// The id is a digest, which may follow a repository's name. Nothing is logged without one.
func LogImage(request Request, name, id string) {
	if _, digits, found := strings.Cut(id, "sha256:"); found && !strings.Contains(name, "@") {
		request.Log(fmt.Sprintf("Using the image %s (sha256:%s)", name, digits))
	}
}

// pullRefusals holds, in lower case, the words by which a registry refuses a pull for good.
var pullRefusals = [...]string{
	"manifest unknown",          // There is no such tag.
	"name unknown",              // There is no such repository.
	": not found",               // This is containerd's word for either.
	"unauthorized",              // The login is missing or wrong.
	"denied",                    // The login may not read the repository, as in "pull access denied".
	"403 forbidden",             // Some registries give no more than the status.
	"no basic auth credentials", // The registry demands a login.
	"no matching manifest",      // Docker finds no image for this platform.
	"no match for platform",     // Containerd finds no image for this platform.
}

// IsPullRefused reports whether the text of an error says that a registry refused a pull, so that pulling again would
// not help. Engines pass on no more of a registry's error than its text.
func IsPullRefused(text string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(pullRefusals[:], func(refusal string) bool { return strings.Contains(text, refusal) })
}
