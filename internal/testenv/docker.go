package testenv

import (
	"os"
	"testing"
)

// Image returns an image with bash, git, curl and busybox. Only the test bed's engine is used, never the developer's own.
func Image(tb testing.TB) string {
	tb.Helper()
	image := os.Getenv("TESTBED_IMAGE")
	if image == "" || os.Getenv("DOCKER_HOST") == "" {
		Absent(tb, "needs a Docker engine: run the tests under ../shared/testbed/with-docker")
	}
	return image
}
