package cli

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"baton/internal/local/history"
	"baton/internal/local/runstore"
	"baton/internal/protocol/restclient"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// runSource is where `baton runs`, `baton logs` and `baton flaky` find runs: on a server, or in BATON_HOME.
type runSource interface {
	// list returns the runs that a filter lets through, the newest first.
	list(ctx context.Context, filter runstore.Filter) ([]store.Run, error)
	// read returns an attempt of a run, or with 0 its latest, and a tag for its state.
	// Given the tag of its last answer, it may wait a while for a change, and return nil if none came.
	read(ctx context.Context, id int64, attempt uint, tag string) (*query.Run, string, error)
	// readLog passes on the log of a job's try from an offset, in blocks of whole lines, and returns the next offset.
	// Tries count from 1.
	readLog(ctx context.Context, job report.Job, try int, offset int64, emit func(block []byte)) (int64, error)
	flaky(ctx context.Context, repository string, days uint16) (diagnose.Instability, error)
}

const localUsage = "use this machine's own runs, those of 'baton run', in place of a server's"

// isLocal reports whether a command was given --local.
func isLocal(cmd *cobra.Command) bool {
	local, _ := cmd.Flags().GetBool("local") // A command without the flag is not local.
	return local
}

// openRunSource returns the source that --local chooses.
func openRunSource(cmd *cobra.Command) (runSource, error) {
	if isLocal(cmd) {
		home, err := history.Home()
		if err != nil {
			return nil, err
		}
		return localRuns{runstore.Store{Home: home}}, nil
	}

	endpoint, err := restclient.FromEnvironment()
	if err != nil && !hasServerToken() {
		return nil, fmt.Errorf("%w; for this machine's own runs, add --local", err)
	}
	if err != nil {
		return nil, err
	}
	return serverRuns{endpoint}, nil
}

// onRunSource completes a command that reads runs from either source.
func onRunSource(cmd *cobra.Command, act func(ctx context.Context, source runSource, args []string) error) *cobra.Command {
	cmd.Args = argsAsInUse
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source, err := openRunSource(cmd)
		if err != nil {
			return err
		}
		return failed(act(cmd.Context(), source, args))
	}
	return cmd
}

// findRun returns an attempt of the run whose id a user has typed, or with 0 its latest.
func findRun(ctx context.Context, source runSource, word string, attempt uint) (query.Run, error) {
	id, err := parseRunID(word)
	if err != nil {
		return query.Run{}, usagef("a run is named by its id, as 'baton runs list' shows it")
	}
	run, _, err := source.read(ctx, id, attempt, "")
	if err != nil {
		return query.Run{}, err
	}
	if run == nil {
		return query.Run{}, fmt.Errorf("the server gave no answer about run %d", id)
	}
	return *run, nil
}

func parseRunID(word string) (int64, error) {
	return strconv.ParseInt(strings.TrimPrefix(word, "#"), 10, 64)
}

// serverRuns implements runSource through REST.
type serverRuns struct{ endpoint restclient.Endpoint }

func (s serverRuns) list(ctx context.Context, filter runstore.Filter) ([]store.Run, error) {
	parameters := url.Values{
		"repository": {filter.Repository},
		"workflow":   {filter.Workflow},
		"branch":     {filter.Branch},
		"event":      {filter.Event},
		"status":     {filter.Status},
	}
	return restclient.List[store.Run](ctx, s.endpoint, restclient.V1+"/runs", "runs", parameters, filter.Limit)
}

func (s serverRuns) read(ctx context.Context, id int64, attempt uint, tag string) (*query.Run, string, error) {
	return restclient.Await[query.Run](ctx, s.endpoint, runRoute(id, attempt), tag)
}

func runRoute(id int64, attempt uint) string {
	return fmt.Sprintf("%s/runs/%d?attempt=%d", restclient.V1, id, attempt)
}

func (s serverRuns) readLog(ctx context.Context, job report.Job, try int, offset int64, emit func([]byte)) (int64, error) {
	return s.endpoint.ReadLog(ctx, job.JobID, try, offset, emit)
}

func (s serverRuns) flaky(ctx context.Context, repository string, days uint16) (diagnose.Instability, error) {
	route, err := repositoryRoute(restclient.V1, repository)
	if err != nil {
		return diagnose.Instability{}, err
	}
	return restclient.Get[diagnose.Instability](ctx, s.endpoint, fmt.Sprint(route, "/flaky?days=", days))
}

// localRuns implements runSource for the runs in BATON_HOME.
type localRuns struct{ store runstore.Store }

func (l localRuns) list(_ context.Context, filter runstore.Filter) ([]store.Run, error) {
	if err := query.CheckStatus(filter.Status); err != nil {
		return nil, err
	}
	var rows []store.Run
	for _, run := range l.store.List(filter) {
		rows = append(rows, run.Run)
	}
	return rows, nil
}

// read never waits, and so needs no tag.
func (l localRuns) read(_ context.Context, id int64, attempt uint, _ string) (*query.Run, string, error) {
	run, err := l.store.Run(id)
	if err != nil {
		return nil, "", err
	}
	if attempt > 1 {
		return nil, "", fmt.Errorf("run %d has no attempt %d; a local run has only one, "+
			"and 'baton logs --try' chooses among a job's retries", id, attempt)
	}
	return &run, "", nil
}

func (localRuns) readLog(_ context.Context, job report.Job, try int, offset int64, emit func([]byte)) (int64, error) {
	return runstore.ReadLog(job.History[try-1], offset, func(block []byte) error {
		emit(block)
		return nil
	})
}

func (l localRuns) flaky(_ context.Context, repository string, days uint16) (diagnose.Instability, error) {
	if err := checkRepositoryName(repository); err != nil {
		return diagnose.Instability{}, err
	}
	since := time.Now().AddDate(0, 0, -int(cmp.Or(days, usualFlakyDays)))
	return l.store.Flaky(repository, since), nil
}
