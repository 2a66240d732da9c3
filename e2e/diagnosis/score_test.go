//go:build unix

package diagnosis_test

import (
	"baton/internal/testenv"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
)

// TestTheScoresOnRealLogsDoNotFall runs the scorer that comes with the shared logs. Raise a floor when its score rises.
func TestTheScoresOnRealLogsDoNotFall(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	score := testenv.Shared(t, "failure-logs", "score")
	python := testenv.Program(t, "python3")
	program := testenv.BuildBaton(t)
	for folder, floors := range map[string]map[string]int{
		"chunks":   {"named": 87, "shown": 96},
		"pairs":    {"named": 53, "shown": 65},
		"excerpts": {"named": 93, "shown": 100, "cause": 100},
	} {
		t.Run(folder, func(t *testing.T) {
			t.Parallel()
			logs := testenv.Shared(t, "failure-logs", folder)
			out, err := exec.CommandContext(t.Context(), python, score, program, logs).CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			shares := map[string]int{}
			for _, m := range regexp.MustCompile(`, ([a-z ]+) (\d+)%`).FindAllStringSubmatch(string(out), -1) {
				shares[m[1]], _ = strconv.Atoi(m[2]) // The pattern allows only digits.
			}
			for figure, floor := range floors {
				if shares[figure] < floor {
					t.Errorf("%s is below %d%%: %s", figure, floor, out)
				}
			}
			if shares["sure and wrong"] > 0 {
				t.Errorf("a wrong cause is called certain: %s", out)
			}
		})
	}
}
