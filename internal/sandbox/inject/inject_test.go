package inject_test

import (
	"baton/internal/sandbox/inject"
	"strings"
	"testing"
)

func TestAnAgentForAnotherArchitectureIsNamedWithItsBuildCommand(t *testing.T) {
	_, _, err := inject.FindAgent("", "s390x")
	if err == nil || !strings.Contains(err.Error(), "static build of Baton for linux/s390x") {
		t.Errorf("got %v", err)
	}
}
