//go:build unix

package server_test

import (
	"baton/internal/engine/report"
	"baton/internal/testenv"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"baton/internal/testenv/sample"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestTheCasesEndAlikeOnAServerAndLocally(t *testing.T) {
	testenv.Slow(t)
	dirs, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "cases"), "*"))
	c := cluster.Parallel(t)
	c.Runner("remote", "--labels", "ubuntu-latest", "--slots", "4")
	outline := func(jobs []report.Job) (lines []string) {
		for _, job := range jobs {
			lines = append(lines, fmt.Sprint(job.Key, job.Name, job.Conclusion, job.Tolerated, job.Attempts, job.Outputs, job.Notices))
			for _, step := range job.Steps {
				lines = append(lines, fmt.Sprint("  ", step.Name, step.Outcome, step.Conclusion))
			}
		}
		return lines
	}
	for _, dir := range dirs {
		r := c.Add("cases/"+filepath.Base(dir), sample.OneJob("true"), nil)
		if err := os.CopyFS(r.Dir, os.DirFS(dir)); err != nil {
			t.Fatal(err)
		}
		r.Commit("case", nil)
		runs := r.Sync()
		if len(runs) != 1 {
			t.Fatalf("%s started %d runs", dir, len(runs))
		}
		var local report.Report
		stdout, _, _ := testenv.OutputOf(laptop.Command(t, dir, "run", "-W", ".github/workflows/case.yml", "--format", "json"))
		if err := json.Unmarshal([]byte(stdout), &local); err != nil {
			t.Fatal(err)
		}
		run := c.Succeeds(runs[0].ID)
		expect.Equal(t, outline(local.Jobs), outline(run.Jobs))
		expect.Equal(t, local.Notices, run.Notices)
		expect.Text(t, c.Do("logs", fmt.Sprint(run.ID)), "] CASE-OK")
	}
	expect.Equal(t, 12, len(dirs))
}
