package sandbox

import (
	"fmt"
	"strings"
)

// LogImage says which content an image's name stood for, so that a later failure can be compared with this job.
// The id is a digest, which may follow a repository's name. Nothing is logged without one.
func LogImage(request Request, name, id string) {
	if _, digits, found := strings.Cut(id, "sha256:"); found && !strings.Contains(name, "@") {
		request.Log(fmt.Sprintf("Using the image %s (sha256:%s)", name, digits))
	}
}
