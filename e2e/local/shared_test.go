//go:build unix

package local_test

import (
	"baton/internal/engine/report"
	"baton/internal/local"
	"baton/internal/source/event"
	"baton/internal/source/project"
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestCasesFromOtherEnginesBugReports(t *testing.T) {
	testenv.Slow(t)
	dirs, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "cases"), "*"))
	if len(dirs) < 12 {
		t.Fatalf("found only %d cases", len(dirs))
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			stdout, stderr, code := testenv.OutputOf(laptop.Command(t, dir, "run", "-W", ".github/workflows/case.yml"))
			if code != 0 || !strings.Contains(stdout, "CASE-OK") {
				t.Errorf("exit code %d\n%s%s", code, stdout, stderr)
			}
		})
	}
}

// invalidInCorpus calls a workflow that asks for `contents: read` from one with `permissions: {}`, which GitHub refuses.
const invalidInCorpus = "astral-sh+uv/.github/workflows/release.yml"

func TestCorpusHasOneInvalidFile(t *testing.T) {
	testenv.Slow(t)
	stdout, stderr, _ := testenv.OutputOf(laptop.Command(t, testenv.Shared(t, "corpus"), "check", "--format", "json", "."))
	var checked struct {
		Files       int
		Diagnostics []struct{ File, Severity, Message string }
	}
	if err := json.Unmarshal([]byte(stdout), &checked); err != nil || checked.Files != 369+50 {
		t.Fatalf("checked %d files: %v %s", checked.Files, err, stderr)
	}
	var errs []string
	for _, d := range checked.Diagnostics {
		if d.Severity == "error" {
			errs = append(errs, d.File+": "+regexp.MustCompile(`is requesting '.*?'`).FindString(d.Message))
		}
	}
	if diff := cmp.Diff([]string{invalidInCorpus + ": is requesting 'contents: read'"}, errs); diff != "" {
		t.Error(diff)
	}
}

func TestCorpusPlansForEveryEvent(t *testing.T) {
	testenv.Slow(t)
	files, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "corpus"), "*", ".github", "workflows", "*"))
	planned := 0
	for _, file := range files {
		p, err := project.Find(filepath.Dir(file))
		expect.NoError(t, err)
		w, _, err := p.Load(file)
		if strings.HasSuffix(file, invalidInCorpus) {
			continue
		}
		expect.NoError(t, err)
		for _, on := range w.Events {
			selection, err := local.Select(t.Context(), local.Request{
				Project:       p,
				Files:         []string{file},
				Event:         event.Local{Name: on.Name},
				IgnoreFilters: true,
			})
			expect.NoError(t, err)
			// Without its inputs a workflow may well not plan, but it must say where.
			plan, err := selection.Preview(nil, time.Now())
			switch {
			case err == nil && len(plan.Jobs) > 0:
				planned++
			case err == nil || len(on.Inputs) == 0 || !regexp.MustCompile(`\.ya?ml:\d+:\d+: `).MatchString(err.Error()):
				t.Errorf("%s on %s: %v", file, on.Name, err)
			}
		}
	}
	if planned < len(files) {
		t.Errorf("only %d plans for %d files", planned, len(files))
	}
}

// planOf lists the planned jobs of a reference run as "name | labels | image".
func planOf(t *testing.T, run string, args ...string) []string {
	t.Helper()
	dir := testenv.Shared(t, "reference-runs", run)
	args = append([]string{"plan", "--format", "json"}, args...)
	stdout, stderr, code := testenv.OutputOf(laptop.Command(t, dir, args...))
	var plan report.Plan
	if err := json.Unmarshal([]byte(stdout), &plan); err != nil || code != 0 {
		t.Fatalf("exit code %d: %v %s", code, err, stderr)
	}
	var jobs []string
	for _, job := range plan.Jobs {
		image := ""
		if job.Container != nil {
			image = regexp.MustCompile(`:latest$|-ubuntu20.*`).ReplaceAllString(path.Base(*job.Container), "")
		}
		if job.State != report.Skipped {
			jobs = append(jobs, job.Name+" | "+strings.Join(job.RunsOn, ",")+" | "+image)
		}
	}
	return jobs
}

type expectedJobs []string

func (e *expectedJobs) addf(format string, args ...any) {
	*e = append(*e, fmt.Sprintf(format, args...))
}

func (e *expectedJobs) compare(t *testing.T, count int, got []string) {
	t.Helper()
	if diff := cmp.Diff([]string(*e), got); diff != "" || len(got) != count {
		t.Errorf("%d jobs, want %d (-want +got):\n%s", len(got), count, diff)
	}
}

func TestReferencePlanJaxWheels(t *testing.T) {
	testenv.Slow(t)
	var want expectedJobs
	images := []string{"ml-build", "ml-build-arm64", ""}
	const build = "%s (%[2]s, %[3]s, 3.10) / Build %[3]s (%[2]s, Python 3.10, clone main XLA=1) | %[2]s | %[4]s"
	for i, runner := range []string{"linux-x86-n2-16", "linux-arm64-t2a-48", "windows-x86-n2-16"} {
		want.addf(build, "build-jaxlib-artifact", runner, "jaxlib", images[i])
	}
	for _, artifact := range []string{"jax-cuda-plugin", "jax-cuda-pjrt"} {
		want.addf(build, "build-cuda-artifacts", "linux-x86-n2-16", artifact, "ml-build")
	}
	for i, runner := range []string{"linux-x86-n2-64", "linux-arm64-t2a-48", "windows-x86-n2-64"} {
		for _, x64 := range []int{1, 0} {
			const cpu = "run-pytest-cpu (%[1]s, 3.10, %[2]d) / Pytest CPU (%[1]s, Python 3.10, x64=%[2]d) | %[1]s | %[3]s"
			want.addf(cpu, runner, x64, images[i])
		}
	}
	const l4 = "linux-x86-g2-48-l4-4gpu"
	const cuda = "run-pytest-cuda (%[1]s, 3.10, %[2]s, %[3]s) / Pytest CUDA (%[1]s, CUDA %[2]s, Python 3.10, x64=%[3]s)" +
		" | %[1]s | nosla-cuda%[2]s-cudnn9.1"
	for _, leg := range []struct{ runner, version, x64 string }{
		{l4, "12.3", "1"},
		{l4, "12.3", "0"},
		{l4, "12.1", "1"},
		{l4, "12.1", "0"},
		{"linux-x86-a3-8g-h100-8gpu", "12.3", "1"},
	} {
		want.addf(cuda, leg.runner, leg.version, leg.x64)
	}
	want.compare(t, 16, planOf(t, "jax-wheels", "schedule"))
}

func TestReferencePlanJaxTPU(t *testing.T) {
	testenv.Slow(t)
	var want expectedJobs
	for _, jaxlib := range []string{"head", "pypi_latest", "nightly", "nightly+oldest_supported_libtpu"} {
		want.addf("TPU test (jaxlib=%s, v4-8) | linux-x86-ct4p-240-4tpu | ml-build", jaxlib)
		want.addf("TPU test (jaxlib=%s, v5e-8) | linux-x86-ct5lp-224-8tpu | ml-build", jaxlib)
	}
	want.compare(t, 8, planOf(t, "jax-tpu", "schedule"))
}

func TestReferencePlanOneflow(t *testing.T) {
	testenv.Slow(t)
	want := expectedJobs{"Generate build matrix | ubuntu-latest | "}
	var include []string
	for _, entry := range []string{"cu122", "cu121", "cu118", "cpu"} {
		want.addf("Staging Release (%s) | self-hosted,linux,release | ", entry)
		const leg = `{"entry":%q,"cache-hit":false,"runs-on":["self-hosted"],"build-digest":"d"}`
		include = append(include, fmt.Sprintf(leg, entry))
	}
	matrix := `{"entry":["cu122","cu121","cu118","cpu"],"include":[` + strings.Join(include, ",") + `]}`
	output := "generate-build-matrix.matrix=" + matrix
	want.compare(t, 5, planOf(t, "oneflow", "schedule", "--repository", "Oneflow-Inc/oneflow", "--output", output))
}

func TestReferencePlanMaxText(t *testing.T) {
	testenv.Slow(t)
	args := []string{
		"pull_request", "--output", "analyze_code_changes.run_notebooks=false",
		"--output", "gate_test_run.worker_groups=[1,2]", "--output", "setup-parameters.worker_groups=[1]",
	}
	for _, suite := range []string{"", "pretrain_", "posttrain_", "pathways_", "gpu_"} {
		args = append(args, "--output", "analyze_code_changes.run_"+suite+"tests=true")
	}
	const (
		hosted = " | ubuntu-latest | "
		tpu    = "linux-x86-ct6e-180-4tpu | maxtext-unit-test-tpu:py312"
		cpu    = "linux-x86-n2-32 | maxtext-unit-test-tpu:py312"
	)
	want := expectedJobs{
		"Analyze Code Changes for Test Orchestration" + hosted, "Code Quality Check / Pre-commit Linters" + hosted,
		"Documentation Build Check / Build Sphinx Docs" + hosted,
		"Build MaxText Package / Build Wheel | linux-x86-n2-16-buildkit | python:3.12-slim-bookworm",
		"Gate and Formalize Parameters" + hosted,
	}
	for _, suite := range []struct{ name, flavor, unitShards, where string }{
		{"TPU Pretrain Tests", "tpu", "1,2", tpu},
		{"TPU Posttrain Tests", "tpu-post-training", "1", tpu},
		{"GPU Tests", "gpu", "1", "linux-x86-a2-48-a100-4gpu | maxtext-unit-test-cuda12:py312"},
		{"CPU Pretrain Tests", "cpu", "1,2,3,4", cpu},
		{"CPU Posttrain Tests", "cpu-post-training", "1,2,3,4", cpu},
	} {
		for _, kind := range []struct{ suffix, shards string }{{"-unit", suite.unitShards}, {"-integration", "1"}} {
			leg := fmt.Sprintf("%s (%s)", suite.name, suite.flavor+kind.suffix)
			args = append(args, "--output", leg+" / Setup Parameters.worker_groups=["+kind.shards+"]")
			want.addf("%s / Setup Parameters%s", leg, hosted)
			for shard := range strings.SplitSeq(kind.shards, ",") {
				want.addf("%s / Execute Tests (%s) / %s | %s", leg, shard, suite.flavor+kind.suffix, suite.where)
			}
		}
	}
	want = slices.Concat(want, expectedJobs{
		"TPU Pathways Unit Tests (1) / tpu-pathways-unit | " + tpu, "TPU Pathways Unit Tests (2) / tpu-pathways-unit | " + tpu,
		"TPU Pathways Integration Tests / tpu-pathways-integration | " + tpu,
		"All Required Tests Passed" + hosted, "All Notebooks Passed" + hosted, "Notify failed build" + hosted,
		"Track Test Performance / Track Test Duration" + hosted,
	})
	want.compare(t, 39, planOf(t, "maxtext", args...))
}
