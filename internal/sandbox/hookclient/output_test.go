//go:build unix

package hookclient

import (
	"os/exec"
	"testing"
	"time"
)

func TestASlowLogLosesNoneOfAHooksOutput(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "echo first; sleep 0.05; echo last")
	got := ""
	cmd.WaitDelay = time.Millisecond
	log := &lines{each: func(line string) {
		time.Sleep(300 * time.Millisecond)
		got += line
	}}
	if err := runWhole(cmd, log, log); err != nil || got != "first\nlast\n" {
		t.Errorf("got %q, %v", got, err)
	}
}
