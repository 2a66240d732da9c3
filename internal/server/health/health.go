// Package health tells an operator when a server is up but cannot do its work.
package health

import (
	"baton/internal/base/filetree"
	"baton/internal/base/notify"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// What counts as trouble.
const (
	// stuckWrite is far longer than any transaction takes.
	stuckWrite = 5 * time.Second
	// recentFailure is how long a failed write is remembered, so that a probe which comes now and then sees it.
	recentFailure = 15 * time.Second
	// lastingFailure lets a loop get over a passing fault, such as a restart of PostgreSQL.
	lastingFailure    = 5 * time.Second
	stuckRound        = 15 * time.Minute
	stuckLengthyRound = 24 * time.Hour
	fullDisk          = 4 << 20
)

// Monitor looks at a server's writer, loops and disks. It never waits for the database, and is safe for concurrent use.
type Monitor struct {
	DB    database.DB
	Loops *notify.Loops
	// Folders has each local folder that the server writes to, by what it is for.
	Folders []Folder
}

// Folder is a place whose disk can fill up.
type Folder struct{ Name, Path string }

// Problems returns a line for each thing that is wrong. Anyone may read them, so they quote no error and no path.
func (m Monitor) Problems() []string {
	var problems []string
	writes := m.DB.Writes()
	if writes.Longest > stuckWrite {
		problems = append(problems, fmt.Sprintf("a write to the database has waited for %v", writes.Longest.Round(time.Second)))
	}
	if !writes.LastFailure.IsZero() && time.Since(writes.LastFailure) < recentFailure {
		problems = append(problems, "writes to the database are failing")
	}

	for _, folder := range m.Folders {
		if free, err := filetree.FreeSpace(folder.Path); err == nil && free < fullDisk {
			problems = append(problems, fmt.Sprintf("the disk of the %s folder is full", folder.Name))
		}
	}

	for _, loop := range m.Loops.States() {
		if failing := since(loop.FailingSince); failing > lastingFailure {
			problems = append(problems, fmt.Sprintf("%s has been failing for %v", loop.What, failing.Round(time.Second)))
		}
		longestRound := stuckRound
		if loop.Lengthy {
			longestRound = stuckLengthyRound
		}
		if busy := since(loop.BusySince); busy > longestRound {
			problems = append(problems, fmt.Sprintf("%s has been stuck for %v", loop.What, busy.Round(time.Second)))
		}
	}
	return problems
}

// since returns the time since a moment, or 0 for the zero moment.
func since(moment time.Time) time.Duration {
	if moment.IsZero() {
		return 0
	}
	return time.Since(moment)
}

// Ping returns an error if the database does not answer.
func (m Monitor) Ping(ctx context.Context) error { return m.DB.PingContext(ctx) }

// Describe implements prometheus.Collector. It describes nothing, since the loops are not known until they have begun.
func (Monitor) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m Monitor) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	gauge("baton_problems", "Problems that /readyz lists.", float64(len(m.Problems())), nil)

	writes := m.DB.Writes()
	gauge("baton_database_writes_waiting", "Transactions that have not ended.", float64(writes.Waiting), nil)
	gauge("baton_database_write_wait_seconds", "Age of the oldest of those transactions.", writes.Longest.Seconds(), nil)
	failures := prometheus.NewDesc("baton_database_write_failures_total", "Transactions that an outage has failed.", nil, nil)
	out <- prometheus.MustNewConstMetric(failures, prometheus.CounterValue, float64(writes.Failures))

	for _, folder := range m.Folders {
		if free, err := filetree.FreeSpace(folder.Path); err == nil {
			gauge("baton_disk_free_bytes", "Space left for a folder.", float64(free), prometheus.Labels{"folder": folder.Name})
		}
	}
	for _, loop := range m.Loops.States() {
		labels := prometheus.Labels{"loop": loop.What}
		gauge("baton_loop_failing_seconds", "Time for which a loop has been failing.", since(loop.FailingSince).Seconds(), labels)
		gauge("baton_loop_busy_seconds", "Time since a loop's present round began.", since(loop.BusySince).Seconds(), labels)
	}
}
