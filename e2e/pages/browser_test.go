//go:build unix

package pages_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/browser"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/sample"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func signedIn(t *testing.T, c *cluster.Cluster) *browser.Browser {
	t.Helper()
	b := browser.New(t)
	b.Open(c.URL)
	b.SignIn(c.Token)
	return b
}

// targetInView holds once the marked line of a log is within the log's box.
const targetInView = `((box, line) => line && line.top >= box.top && line.bottom <= box.bottom)(
	log.getBoundingClientRect(), log.querySelector(".target")?.getBoundingClientRect())`

// linesInOrder holds if the loaded lines of a log follow one another with no gap.
const linesInOrder = `[...log.children].every((line, i, all) => line.id.slice(1) - all[0].id.slice(1) == i)`

// noMarkup holds if nothing that a workflow wrote has become an element or a script of the page.
const noMarkup = `!window.owned && document.scripts.length == 1 &&
	!document.querySelector("main img, [onerror], [href^=javascript], .markdown :is(form, button, [class], [style])")`

func TestFromSigningInToTheLineThatFailedInABrowser(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	b := browser.New(t)
	b.Open(c.URL)
	b.Inspect("login")
	b.SignIn("wrong")
	b.Shows("[role=alert]", "not one that this server accepts")
	b.SignIn(c.Token)
	b.Shows("main", "Add your first repository")
	b.Inspect("empty")

	r := c.Add("acme/models", `
on:
  workflow_dispatch:
    inputs:
      size:
        type: choice
        options: [s, m]
        default: m
      fast:
        type: boolean
        default: true
      note:
        description: Why
jobs:
  test:
    runs-on: x
    steps:
      - run: |
          echo "${{ inputs.size }} ${{ inputs.fast }} ${{ inputs.note }}"
          echo ::group::Install
          echo folded
          echo ::endgroup::
          `+sample.AwaitFile("more")+`
          printf '\e[32mgreen\e[0m words\n'
          `+sample.AwaitFile("end")+`
          seq 3000; echo "FAILED a.py::test_a - assert 0"; seq 3000; exit 1
  deploy:
    if: "!cancelled()"
    needs: test
    runs-on: x
    environment: live
    steps:
      - run: sleep 600`, nil)
	c.Do("environment", "set", r.FullName, "live", "--reviewers", "admin")
	b.Open(c.URL)
	b.Follow("#dispatch")
	b.Click("[type=checkbox]")
	b.Type("[name='input.note']", "by hand")
	b.Inspect("dispatch")
	b.Type("[name=ref]", "x")
	b.Click(".do button")
	b.Shows(".refusal", "no branch or tag 'mainx'")
	browser.Eval[string](b, `document.querySelector("[name=ref]").value = "main"`)
	b.Follow(".do button")

	c.Logged(1, "folded")
	b.Open(c.URL + r.RunPath(1))
	b.Follow("#node-test")
	b.Shows("#log", "\nm false by hand")
	b.Until(`[...log.children].some(line => line.hidden && line.textContent.endsWith("folded"))`)
	c.Touch("more")
	b.Shows("#log .c2", "green")
	b.Shows("#log", "\ngreen words")
	b.Follow(".crumbs a:last-child")
	c.Touch("end")
	b.Shows("#findings", "a.py::test_a failed")
	b.Shows("#reviews", "needs approval")

	width := `document.querySelector("#graph svg").getBoundingClientRect().width`
	fitted := browser.Eval[float64](b, width)
	b.Click("[aria-label='Zoom in']")
	b.Until(fmt.Sprintf("Math.abs(%s - %f) < 1", width, fitted*1.25))
	b.Click("[data-zoom=fit]")
	b.Until(fmt.Sprintf("%s == %f", width, fitted))
	left := browser.Eval[float64](b, `graph.focus(); graph.firstElementChild.getBoundingClientRect().x`)
	b.Do(chromedp.KeyEvent(kb.ArrowLeft))
	b.Until(fmt.Sprintf("graph.firstElementChild.getBoundingClientRect().x > %f", left))

	b.Follow("#approve")
	b.Shows("#reviews", "live, by admin")
	b.Follow("#cancel")
	b.Shows("#head", "Re-run all")
	expect.Text(t, b.Text("#findings"), "a.py::test_a failed")
	expect.Equal(t, "admin", c.View(1).CancelledBy)

	b.Follow(".to-line")
	b.Until(targetInView)
	b.Shows("#log .target", "FAILED a.py::test_a")
	b.Inspect("job")
	b.Until(`(log.scrollTop = 0, log.firstElementChild.id == "L1")`)
	b.Until(`(log.scrollTop = 1e9, log.innerText.includes("exit code 1"))`)
	expect.Equal(t, true, browser.Eval[bool](b, "log.children.length <= 2400 && "+linesInOrder))
	b.Type("[name=q]", "GREEN WORDS\r")
	b.Shows("[role=status]:not(#offline)", "1 line")
	b.Follow(".matches a")
	b.Shows("#log .target", "green words")

	b.Follow(".crumbs a:last-child")
	b.Follow("#rerun-failed")
	expect.Equal(t, 2, c.View(1).Attempt)
	expect.Text(t, c.Do("audit"), "run.rerun-failed", "run.cancel", "session.open")
	b.Follow(".top button")
	b.Open(c.URL + r.RunPath(1))
	b.Shows("h1", "Sign in")
}

func TestALiveLogHasNoGapOrRepeatAcrossARestartOfTheServer(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	r := c.Add("acme/models", sample.OneJob(`seq 1 300
`+sample.AwaitFile("down")+`
seq 301 900
touch $ROOT/printed
`+sample.AwaitFile("up")+`
seq 901 1500`), nil)
	b := signedIn(t, c)
	c.Logged(r.Dispatch(), "300")
	b.Open(c.URL + r.RunPath(1) + "/job/1")
	b.Shows("#log", "\n300")
	browser.Eval[bool](b, "window.kept = true")
	c.Server.Kill()
	c.Touch("down")
	b.Shows("#offline:not([hidden])", "Reconnecting")
	c.Serve()
	b.Shows("#log", "\n900")
	c.Touch("up")
	b.Shows("#status", "passed")
	b.Until(`[...log.querySelectorAll("p")].some(p => p.textContent == "1500")`)
	expect.Equal(t, true, browser.Eval[bool](b, `{
		const printed = [...log.querySelectorAll("p")].map(p => p.textContent).filter(text => /^\d+$/.test(text));
		window.kept && printed.length == 1500 && printed.every((text, i) => text == i + 1) }`))
}

func TestLongGroupsFoldWithoutBeingLoadedInABrowser(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	r := c.Add("acme/models", sample.OneJob(`echo ::group::Long; seq 200000; echo ::endgroup::
echo between
echo ::group::Bad; seq 1000; echo ::error::boom; echo ::endgroup::
echo after`), nil)
	c.Succeeds(r.Dispatch())
	b := signedIn(t, c)
	job := c.URL + r.RunPath(1) + "/job/1"
	const few, shown = "log.children.length < 3000", `log.innerText.split("\n").includes`
	b.Open(job + "?line=1")
	b.Until(few + " && " + shown + `("between") && ` + shown + `("Bad") && log.querySelector(".group").ariaExpanded == "false"`)
	b.Until(`(log.scrollTop = 1e9, ` + shown + `("after") && ` + shown + `("999"))`)
	b.Open(job + "?line=1")
	b.Shows("#log", "between")
	b.Click(".group p")
	b.Until(`(log.scrollTop += 2000, ` + shown + `("5000")) && ` + few + " && " + linesInOrder)

	b.Open(job)
	b.Shows("#log .target", "boom")
	b.Until(`(log.scrollTop -= 500, ` + shown + `("Long") && log.firstElementChild.id == "L1")`)
}

func TestHostileTextStaysTextOnEveryPage(t *testing.T) {
	testenv.Slow(t)
	const hostile = `"'></title></textarea><img src=x id=owned onerror=owned=1><script>owned=1</script>`
	c := cluster.Parallel(t)
	c.Runner("one")
	quoted := "'" + strings.ReplaceAll(hostile, "'", "''") + "'"
	r := c.Add("acme/models", strings.ReplaceAll(`
name: @
run-name: @
on:
  workflow_dispatch:
    inputs:
      a:
        description: @
        default: @
      b:
        type: choice
        options: [@]
env:
  H: @
jobs:
  a:
    name: @
    runs-on: x
    strategy:
      fail-fast: false
      matrix:
        v: [@, b]
    steps:
      - name: @
        run: |
          echo "::group::$H"
          echo "::endgroup::"
          echo "::error file=$H,title=$H::$H"
          printf '\e]8;;javascript:owned=1\e\\link\e]8;;\e\\\n'
          link='**bold** [x](javascript:owned=1) <a id=owned class=button href=/ style="color:red">y</a>'
          form='<form action=/logout><button>z</button></form> ![i](/logout)'
          printf '%s\n\n' "$H" "$link $form" >> $GITHUB_STEP_SUMMARY
          echo "FAILED a.py::test[$H] - $H"; exit 1
  b:
    name: @
    runs-on: [@]
    steps:
      - run: x`, "@", quoted), nil)
	r.Commit(hostile, map[string]string{"a": ""})
	c.Do("variable", "set", r.FullName, "A", hostile)
	id := r.Dispatch()
	c.Until("both legs have failed", func() bool {
		f := c.View(id).Findings
		return len(f) > 0 && len(f[0].Jobs) == 2
	})
	b := signedIn(t, c)
	run := r.RunPath(id)
	for _, path := range []string{"/", "/dispatch", run + "/job/1", run + "/job/1/search?q=script", "/fleet", "/settings", run} {
		b.Open(c.URL + path)
		if !browser.Eval[bool](b, noMarkup) {
			t.Errorf("%s took it for markup", path)
		}
		expect.Text(t, b.Text("main"), "<script>owned=1</script>")
	}
	expect.Equal(t, "bold", b.Text(".markdown strong"))
}

const (
	pipeline = `
name: Nightly
on: workflow_dispatch
jobs:
  lint:
    runs-on: x
    steps:
      - run: echo "::warning file=setup.py,line=3::setup.py is deprecated"
  build:
    runs-on: x
    steps:
      - run: |
          sleep 0.3
          printf '%s\n' '### Wheels' '| File | Size |' '|--|--|' '| models.whl | 84 MB |' >> $GITHUB_STEP_SUMMARY
  test:
    needs: build
    runs-on: x
    strategy:
      fail-fast: false
      matrix:
        python: ['3.11', '3.12', '3.13']
        torch: [stable, nightly]
        device: [cpu, gpu]
    steps:
      - name: Run the tests
        run: |
          if [ ${{ matrix.torch }}${{ matrix.device }} = nightlygpu ]; then
            echo "FAILED tests/test_attention.py::test_causal_mask - AssertionError: tensors differ by 0.031"
            exit 1
          fi
  docs:
    needs: build
    runs-on: x
    steps:
      - run: sleep 0.2
  publish:
    needs: [lint, build, test, docs]
    runs-on: x
    steps:
      - run: 'true'`
	nested = `
name: Wheels
on: workflow_dispatch
jobs:
  prepare:
    runs-on: x
    steps:
      - run: 'true'
  platform:
    needs: prepare
    strategy:
      fail-fast: false
      matrix:
        os: [linux-x86, linux-arm64, windows]
    uses: ./.github/workflows/platform.yml
    with:
      os: ${{ matrix.os }}
  gate:
    needs: platform
    if: always()
    runs-on: x
    steps:
      - run: 'true'
  notify:
    needs: gate
    runs-on: x
    steps:
      - run: 'true'`
	platform = `
on:
  workflow_call:
    inputs:
      os:
        type: string
jobs:
  build:
    runs-on: x
    strategy:
      matrix:
        python: ['3.11', '3.12', '3.13', '3.14']
    steps:
      - run: 'true'
  test:
    needs: build
    runs-on: x
    strategy:
      fail-fast: false
      matrix:
        python: ['3.11', '3.12', '3.13', '3.14']
        x64: [0, 1]
    steps:
      - name: Compile
        run: |
          if [ ${{ inputs.os }}${{ matrix.x64 }} = windows1 ]; then
            echo "c++: fatal error: Killed signal terminated program cc1plus"
            exit 1
          fi`
	wide = `
name: Sweep
on: workflow_dispatch
jobs:
  leg:
    runs-on: x
    strategy:
      fail-fast: false
      matrix:
        batch: [1, 2, 4, 8]
        tp: [1, 2, 4, 8]
        dtype: [fp32, fp16, bf16, int8]
        model: [small, base, large, huge]
    steps:
      - run: '[ ${{ matrix.model }}${{ matrix.dtype }} != hugefp32 ]'`
)

func TestLargeRunsAndTheOtherPagesInABrowser(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one", "--slots", "4")
	b := signedIn(t, c)
	for _, run := range []struct {
		name, workflow, says string
		jobs, red            int
	}{
		{name: "models", workflow: pipeline, says: "all 3 legs with device=gpu, torch=nightly", jobs: 16, red: 3},
		{name: "wheels", workflow: nested, says: "out-of-memory", jobs: 39, red: 4},
		{name: "sweep", workflow: wide, says: "all 16 legs with dtype=fp32, model=huge", jobs: 256, red: 16},
	} {
		r := c.Add("acme/"+run.name, run.workflow, map[string]string{".github/workflows/platform.yml": platform})
		ended := c.Ended(r.Dispatch())
		expect.Equal(t, run.jobs, len(ended.Jobs))
		b.Open(c.URL + r.RunPath(ended.ID))
		expect.Text(t, b.Text("#findings"), run.says)
		expect.Equal(t, run.red, browser.Eval[int](b, `document.querySelectorAll(".grid .red").length`))
		b.Inspect(fmt.Sprint("run-", run.jobs))
	}
	b.Click("#node-leg")
	b.Until(`graph.querySelectorAll("a").length == 257`)
	b.Inspect("run-256-open")

	b.Open(c.URL + "/?cause=out-of-memory")
	expect.Text(t, b.Text("#runs"), "Wheels", "!Nightly")
	b.Open(c.URL)
	b.Inspect("runs")
	b.Open(c.URL + "/insights")
	expect.Text(t, b.Text("#causes"), "code\t19\t", "out-of-memory\t4\t")
	b.Inspect("insights")

	b.Open(c.URL + "/fleet")
	b.Follow("#drain-1")
	c.Waits(c.Add("acme/late", sample.OneJob("true"), nil).Dispatch(), "waiting for a runner")
	b.Shows("#queue", "waiting for a runner")
	expect.Text(t, b.Text("#runners"), "drained by admin")
	b.Inspect("fleet")

	b.Open(c.URL + "/settings?scope=acme/late")
	b.Type("#values .do [name=name]", "KEY")
	b.Type("#values [name=value]", "hunter2hunter2")
	b.Follow("#set")
	expect.Text(t, b.Text("#values"), "KEY", "!hunter2")
	b.Inspect("settings")
	b.Type("[action$=token] [name=name]", "ada")
	b.Follow("#create")
	expect.Text(t, c.As(b.Text("#token")).Do("runs", "list"), "acme/late")
}
