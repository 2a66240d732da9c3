package secrecy

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The test starts itself again, since only the environment that a process starts with shows in /proc.
func TestATokenIsErasedFromTheStartingEnvironment(t *testing.T) {
	if os.Getenv("SHIELD_TOKEN") != "" {
		eraseFromStartingEnvironment([]string{"SHIELD_TOKEN"})
		environ, _ := os.ReadFile("/proc/self/environ")
		Shield("SHIELD_TOKEN")
		fmt.Printf("%q %q", environ, os.Environ())
		return
	}

	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	child.Env = []string{"BEFORE=kept", "SHIELD_TOKEN=hunter2", "AFTER=kept"}
	out, err := child.CombinedOutput()
	if err != nil || strings.Contains(string(out), "hunter2") || strings.Count(string(out), "=kept") != 4 {
		t.Errorf("%v: %s", err, out)
	}
}
