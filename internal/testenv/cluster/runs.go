//go:build unix

package cluster

import (
	"baton/internal/base/logs"
	"baton/internal/engine/report"
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/testenv"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// View returns a run as it stands.
func (c *Cluster) View(id int64) query.Run {
	c.Helper()
	run, err := restclient.Get[query.Run](c.Context(), c.Endpoint, fmt.Sprint(restclient.V1, "/runs/", id))
	if err != nil {
		c.Fatal(err)
	}
	return run
}

// Ended waits for a run's end.
func (c *Cluster) Ended(id int64) (run query.Run) {
	c.Helper()
	c.Until(fmt.Sprint("the end of run ", id), func() bool {
		run = c.View(id)
		return run.Status == store.Completed
	})
	return run
}

// Succeeds waits for a run that must be green.
func (c *Cluster) Succeeds(id int64) query.Run {
	c.Helper()
	run := c.Ended(id)
	if run.Conclusion != "success" {
		c.Fatalf("%s\n%s", c.Do("runs", "view", fmt.Sprint(id)), c.Do("logs", fmt.Sprint(id)))
	}
	return run
}

// Waits returns once some job of a run says that it waits for the given reason.
func (c *Cluster) Waits(id int64, reason string) {
	c.Helper()
	c.Until(fmt.Sprintf("a job of run %d says: %s", id, reason), func() bool {
		return slices.ContainsFunc(c.View(id).Jobs, func(job report.Job) bool {
			return strings.Contains(job.Reason, reason)
		})
	})
}

// Logged returns once the server has a line in the log of a run's first job.
func (c *Cluster) Logged(id int64, line string) {
	c.Helper()
	c.Until("the log has "+line, func() bool { return strings.Contains(c.LogOf(c.View(id).Jobs[0], 0), "\n"+line+"\n") })
}

// LogOf returns the text of the log of one try of a job. Tries count from 1, and 0 stands for the last.
func (c *Cluster) LogOf(job report.Job, try int) string {
	c.Helper()
	var text strings.Builder
	_, err := c.ReadLog(c.Context(), job.JobID, try, 0, func(block []byte) {
		for line := range bytes.Lines(block) {
			text.Write(logs.Text(line))
		}
	})
	if err != nil {
		c.Fatal(err)
	}
	return text.String()
}

// Touch makes a file in Root, which jobs know as $ROOT.
func (c *Cluster) Touch(name string) { testenv.WriteFiles(c, c.Root, map[string]string{name: ""}) }

// Read returns a file in Root, or "".
func (c *Cluster) Read(name string) string {
	text, _ := os.ReadFile(filepath.Join(c.Root, name))
	return string(text)
}
