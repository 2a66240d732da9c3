// Package metrics is what a server tells Prometheus.
package metrics

import (
	"baton/internal/base/clip"
	"baton/internal/engine/result"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// maxLabelSets bounds the series that workflows can make with `runs-on`. Later sets count as "other".
const maxLabelSets = 200

// maxLabelSet is the size to which the name of one such set is cut.
const maxLabelSet = 1000

// patience is how long a scrape waits for a gauge that is read from the database.
const patience = 3 * time.Second

// Metrics counts what a server's scheduler does. It is safe for concurrent use.
type Metrics struct {
	db                   database.DB
	registry             *prometheus.Registry
	queueTime, duration  *prometheus.HistogramVec
	jobs, retries, runs  *prometheus.CounterVec
	setAside             prometheus.Counter
	queued, runnerStates *prometheus.Desc

	mu        sync.Mutex
	labelSets map[string]bool
}

// New returns metrics whose gauges are read from the database at each scrape.
func New(db database.DB) *Metrics {
	m := &Metrics{db: db, registry: prometheus.NewRegistry(), labelSets: map[string]bool{}}
	histogram := func(name, help string) *prometheus.HistogramVec {
		const minute, hour = 60, 3600
		buckets := []float64{0.1, 1, 5, 15, minute, 5 * minute, 15 * minute, 30 * minute, hour, 2 * hour, 6 * hour, 24 * hour}
		options := prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}
		return promauto.With(m.registry).NewHistogramVec(options, []string{"labels"})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}

	m.queueTime = histogram("baton_job_queue_seconds", "Time from a job being ready until a runner got it.")
	m.duration = histogram("baton_job_duration_seconds", "Time that a runner spent on one try of a job.")
	m.jobs = counter("baton_jobs_total", "Jobs that have ended.", "conclusion", "cause")
	m.retries = counter("baton_job_retries_total", "Automatic retries.", "cause")
	m.runs = counter("baton_runs_total", "Attempts of runs that have ended.", "conclusion")
	m.setAside = counter("baton_runs_set_aside_total", "Runs that the server could not go on with.").WithLabelValues()
	m.queued = prometheus.NewDesc("baton_jobs_queued", "Jobs that wait for a runner.", []string{"labels"}, nil)
	m.runnerStates = prometheus.NewDesc("baton_runners", "Runners that the server knows.", []string{"state"}, nil)
	m.registry.MustRegister(
		prometheus.CollectorFunc(m.collectGauges),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return m
}

// Add has a scrape include another part's metrics.
func (m *Metrics) Add(collector prometheus.Collector) { m.registry.MustRegister(collector) }

// AddCount has a scrape include a gauge that is read from the database.
func (m *Metrics) AddCount(name, help string, count func(context.Context) (int, error)) {
	desc := prometheus.NewDesc(name, help, nil, nil)
	m.Add(counted{desc: desc, count: count})
}

// counted implements prometheus.Collector.
type counted struct {
	desc  *prometheus.Desc
	count func(context.Context) (int, error)
}

func (c counted) Describe(out chan<- *prometheus.Desc) { out <- c.desc }

func (c counted) Collect(out chan<- prometheus.Metric) {
	ctx, stop := context.WithTimeout(context.Background(), patience)
	defer stop()
	n, err := c.count(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(c.desc, err)
		return
	}
	out <- prometheus.MustNewConstMetric(c.desc, prometheus.GaugeValue, float64(n))
}

// Handler returns the handler that answers a scrape. It leaves out a gauge that cannot be read, and still gives the rest.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

func (m *Metrics) labelSet(labels []string) string {
	set := clip.Text(strings.ToValidUTF8(strings.Join(labels, ","), "?"), maxLabelSet)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.labelSets[set] && len(m.labelSets) >= maxLabelSets {
		return "other"
	}
	m.labelSets[set] = true
	return set
}

// Assigned records how long a job waited for a runner.
func (m *Metrics) Assigned(labels []string, waited time.Duration) {
	m.queueTime.WithLabelValues(m.labelSet(labels)).Observe(waited.Seconds())
}

// TryEnded records how long one try of a job took.
func (m *Metrics) TryEnded(labels []string, took time.Duration) {
	m.duration.WithLabelValues(m.labelSet(labels)).Observe(took.Seconds())
}

// Retried counts an automatic retry.
func (m *Metrics) Retried(cause result.Cause) { m.retries.WithLabelValues(string(cause)).Inc() }

// JobEnded counts a job.
func (m *Metrics) JobEnded(conclusion result.Conclusion, fault *result.Fault) {
	var cause result.Cause
	if fault != nil {
		cause = fault.Cause
	}
	m.jobs.WithLabelValues(string(conclusion), string(cause)).Inc()
}

// RunEnded counts an attempt of a run.
func (m *Metrics) RunEnded(conclusion result.Conclusion) {
	m.runs.WithLabelValues(string(conclusion)).Inc()
}

// SetAside counts a run that the server could not go on with.
func (m *Metrics) SetAside() { m.setAside.Inc() }

func (m *Metrics) collectGauges(out chan<- prometheus.Metric) {
	ctx, stop := context.WithTimeout(context.Background(), patience)
	defer stop()
	collect := func(desc *prometheus.Desc, count func(context.Context) (map[string]int, error)) {
		counts, err := count(ctx)
		if err != nil {
			out <- prometheus.NewInvalidMetric(desc, err)
			return
		}
		for label, n := range counts {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(n), label)
		}
	}
	collect(m.queued, m.queuedByLabels)
	collect(m.runnerStates, m.runnersByState)
}

func (m *Metrics) queuedByLabels(ctx context.Context) (map[string]int, error) {
	demands, err := store.CountQueuedByDemand(ctx, m.db)
	if err != nil {
		return nil, err
	}
	queued := map[string]int{}
	for _, d := range demands {
		queued[m.labelSet(d.Demand.Labels)] += d.Jobs
	}
	return queued, nil
}

func (m *Metrics) runnersByState(ctx context.Context) (map[string]int, error) {
	fleet, err := store.ReadFleet(ctx, m.db, time.Now())
	if err != nil {
		return nil, err
	}
	states := map[string]int{"idle": 0, "busy": 0, store.Offline: 0, store.Draining: 0, store.Quarantined: 0}
	for _, runner := range fleet {
		states[runner.State]++
	}
	return states, nil
}
