//go:build unix

package server_test

import (
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/testenv"
	"baton/internal/testenv/clients"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"baton/internal/testenv/sample"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// ending is what a user learns from the runs of one push, less what must differ between machines, such as times and paths.
type ending struct {
	// Conclusion is that of the worst run.
	Conclusion result.Conclusion
	// Jobs has one line for each job, with its conclusion, cause, tries and outputs.
	Jobs []string
	// Details has the steps and messages of each job.
	Details  []string
	Findings []string
	Notices  []report.Notice
}

func (e *ending) add(jobs []report.Job, findings []report.Finding, notices []report.Notice) {
	for _, job := range jobs {
		e.Jobs = append(e.Jobs, outline(job))
		e.Details = append(e.Details, fmt.Sprintf("%s in %s, notices %q", job.Key, path.Base(job.Workflow), job.Notices))
		if job.Fault != nil {
			e.Details = append(e.Details, fmt.Sprintf("  fault at %q: %s", job.Fault.Location, job.Fault.Message))
		}
		for _, step := range job.Steps {
			e.Details = append(e.Details, fmt.Sprintf("  step %q: %s, then %s", step.Name, step.Outcome, step.Conclusion))
		}
	}
	for _, f := range findings {
		e.Findings = append(e.Findings, fmt.Sprintf("%s: %s, in %q", f.Label(), f.Summary, f.Jobs))
	}
	e.Notices = append(e.Notices, notices...)
}

// outline describes a job in one line, such as "build: success, 2 tries, version=1.2".
func outline(job report.Job) string {
	parts := []string{string(job.Conclusion)}
	if job.Cause != nil {
		parts = append(parts, "cause "+string(*job.Cause))
	}
	if job.Tolerated {
		parts = append(parts, "tolerated")
	}
	if job.Tries != 1 {
		parts = append(parts, fmt.Sprint(job.Tries, " tries"))
	}
	for _, name := range slices.Sorted(maps.Keys(job.Outputs)) {
		parts = append(parts, name+"="+job.Outputs[name])
	}
	return job.Name + ": " + strings.Join(parts, ", ")
}

// endLocally runs a push in a repository with `baton run`.
func endLocally(t *testing.T, cmd *exec.Cmd) ending {
	t.Helper()
	stdout, stderr, _ := testenv.OutputOf(cmd)
	var local report.Report
	if err := json.Unmarshal([]byte(stdout), &local); err != nil {
		t.Fatalf("%v\n%s", err, stderr)
	}
	end := ending{Conclusion: local.Conclusion}
	end.add(local.Jobs, local.Findings, local.Notices)
	return end
}

// endOnServer waits for the runs of one push.
func endOnServer(c *cluster.Cluster, runs []store.Run) ending {
	c.Helper()
	end := ending{Conclusion: "success"}
	for _, started := range runs {
		run := c.Ended(started.ID)
		if run.Conclusion != "success" {
			end.Conclusion = run.Conclusion
		}
		end.add(run.Jobs, run.Findings, run.Notices)
	}
	return end
}

// Each archive in testdata/parity is a repository. Its file "want" has the conclusion of a push, and then the lines of
// ending.Jobs. If it has a file "message", the first finding must contain its text.
func TestWorkflowsEndAlikeOnAServerAndLocally(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	cases, err := filepath.Glob(filepath.Join("testdata", "parity", "*.txtar"))
	if err != nil || len(cases) == 0 {
		t.Fatal("found no cases: ", err)
	}
	for _, file := range cases {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			c := cluster.Parallel(t)
			files := filesOf(t, file)
			s := laptop.NewSite(t, "", "ROOT="+t.TempDir())
			if strings.Contains(files[cluster.Workflow], "$/js") {
				maps.Copy(files, clients.Action())
				clients.Link(t, c.Root)
				clients.Link(t, s.Dir)
			}

			testenv.WriteFiles(t, s.Dir, files)
			local := endLocally(t, s.Command("run", "--parallel", "4", "--format", "json"))

			c.Runner("one", "--slots", "4")
			r := c.Add("acme/models", sample.OneJob("true"), nil)
			r.Commit("the case", files)
			served := endOnServer(c, r.Sync())

			want := strings.Split(strings.TrimSpace(files["want"]), "\n")
			expect.Equal(t, want, append([]string{string(local.Conclusion)}, local.Jobs...))
			if message, given := files["message"]; given {
				expect.Text(t, local.Findings[0], strings.TrimSpace(message))
			}
			expect.Equal(t, local, served)
		})
	}
}

// filesOf returns the files of a txtar archive.
func filesOf(t *testing.T, file string) map[string]string {
	t.Helper()
	archive, err := txtar.ParseFile(file)
	expect.NoError(t, err)
	files := map[string]string{}
	for _, member := range archive.Files {
		files[member.Name] = string(member.Data)
	}
	return files
}

func TestTheCasesEndAlikeOnAServerAndLocally(t *testing.T) {
	testenv.Slow(t)
	dirs, err := filepath.Glob(filepath.Join(testenv.Shared(t, "cases"), "*"))
	expect.NoError(t, err)
	expect.Equal(t, 12, len(dirs))
	c := cluster.Parallel(t)
	c.Runner("remote", "--labels", "ubuntu-latest", "--slots", "4")

	for _, dir := range dirs {
		r := c.Add("cases/"+filepath.Base(dir), sample.OneJob("true"), nil)
		expect.NoError(t, os.CopyFS(r.Dir, os.DirFS(dir)))
		r.Commit("case", nil)
		runs := r.Sync()
		if len(runs) != 1 {
			t.Fatalf("%s started %d runs", dir, len(runs))
		}

		local := endLocally(t, laptop.Command(t, dir, "run", "-W", ".github/workflows/case.yml", "--format", "json"))
		c.Succeeds(runs[0].ID)
		expect.Equal(t, local, endOnServer(c, runs))
		expect.Text(t, c.Do("logs", fmt.Sprint(runs[0].ID)), "] CASE-OK")
	}
}
