//go:build linux

package bench

import (
	"baton/internal/testenv/browser"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite"
)

func timePage(b *testing.B, c *cluster.Cluster, path, shows string) {
	b.Helper()
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		answer := c.Get(path)
		times = append(times, time.Since(began))
		if !strings.Contains(answer.Body, shows) {
			b.Fatal(answer.Body)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times), "median-ms")
}

func BenchmarkPageOfARun256(b *testing.B) {
	c := newCluster(b)
	c.Runner("one", "--slots", "8")
	c.Succeeds(addMatrix(c, 256).Dispatch("label=x"))
	timePage(b, c, "/acme/matrix/actions/runs/1?open=leg", "node-leg[255]")
}

// BenchmarkPageOfRuns times the list of runs. It makes many runs by copying the row of one real run.
func BenchmarkPageOfRuns(b *testing.B) {
	for _, runs := range []int{100, scaled(100_000)} {
		b.Run(fmt.Sprint(runs), func(b *testing.B) {
			c := newCluster(b)
			c.Runner("one")
			c.Succeeds(addMatrix(c, 1).Dispatch("label=x"))
			db, err := sql.Open("sqlite", filepath.Join(c.Data, "server.db")+"?_pragma=busy_timeout(10000)")
			if err != nil {
				b.Fatal(err)
			}
			defer db.Close()
			var columns string
			const listColumns = `
				SELECT group_concat(iif(name IN ('id', 'number'), 'n', name) ORDER BY cid) FROM pragma_table_info('runs')`
			expect.NoError(b, db.QueryRowContext(b.Context(), listColumns).Scan(&columns))
			if _, err := db.ExecContext(b.Context(), `
				WITH RECURSIVE more(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM more WHERE n < $1)
				INSERT INTO runs SELECT `+columns+` FROM runs, more`, runs); err != nil {
				b.Fatal(err)
			}
			newest := fmt.Sprintf(`id="run-%d"`, runs)
			b.Run("all", func(b *testing.B) { timePage(b, c, "/?", newest) })
			b.Run("filtered", func(b *testing.B) {
				timePage(b, c, "/?repository=acme/matrix&branch=main&status=success", newest)
			})
		})
	}
}

// BenchmarkPageOfALog opens a million lines in Chromium, and then scrolls up by 100 pixels in each of 300 frames.
func BenchmarkPageOfALog(b *testing.B) {
	c := newCluster(b)
	c.Runner("one")
	const workflow = `
on: workflow_dispatch
jobs:
  a:
    runs-on: x
    steps:
      - run: |
          lines() { seq -f "step %.0f: loss 0.4172, learning rate 0.0003, 1842 tokens a second on each device" $1; }
          lines 700000
          echo FAILED a.py::test_a
          lines 300000
          exit 1`
	c.Ended(c.Add("acme/models", workflow, nil).Dispatch())
	tab := browser.New(b)
	tab.Open(c.URL)
	tab.SignIn(c.Token)
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		tab.Open(c.URL + "/acme/models/actions/runs/1/job/1")
		tab.Shows("#log .target", "FAILED")
		times = append(times, time.Since(began))
	}
	frames := browser.Eval[[]float64](tab, `(async () => {
		const gaps = [];
		for (let before = await new Promise(requestAnimationFrame), now; gaps.length < 300; before = now) {
			log.scrollTop -= 100;
			gaps.push((now = await new Promise(requestAnimationFrame)) - before);
		}
		return gaps.sort((a, b) => a - b) })()`)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times), "open-ms")
	b.ReportMetric(frames[len(frames)*95/100], "frame-p95-ms")
	b.ReportMetric(frames[len(frames)-1], "frame-max-ms")
}
