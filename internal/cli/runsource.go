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
	"errors"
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
	// whole returns an attempt of a run, or with 0 its latest, with all that its jobs have reported.
	whole(ctx context.Context, id int64, attempt uint) (query.Run, error)
	// outline may leave out the summaries, and the steps of a large run. It also returns a tag for the run's state.
	// Given the tag of its last answer, it may wait a while for a change, and return nil if none came.
	outline(ctx context.Context, id int64, attempt uint, tag string) (*query.Followed, string, error)
	// changes waits a while for what has changed since a cursor, which outline or changes has returned.
	changes(ctx context.Context, id int64, attempt uint, cursor int64) (query.Changes, error)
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

// findRun returns the outline of an attempt of the run whose id a user has typed, or with 0 of its latest.
func findRun(ctx context.Context, source runSource, word string, attempt uint) (query.Followed, error) {
	id, err := runIDOf(word)
	if err != nil {
		return query.Followed{}, err
	}
	return outlineOf(ctx, source, id, attempt)
}

func outlineOf(ctx context.Context, source runSource, id int64, attempt uint) (query.Followed, error) {
	run, _, err := source.outline(ctx, id, attempt, "")
	if err != nil {
		return query.Followed{}, err
	}
	if run == nil {
		return query.Followed{}, fmt.Errorf("the server gave no answer about run %d", id)
	}
	return *run, nil
}

// runIDOf is parseRunID for an argument that must be an id.
func runIDOf(word string) (int64, error) {
	id, err := parseRunID(word)
	if err != nil {
		return 0, usagef("a run is named by its id, as 'baton runs list' shows it")
	}
	return id, nil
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

func (s serverRuns) whole(ctx context.Context, id int64, attempt uint) (query.Run, error) {
	return restclient.Get[query.Run](ctx, s.endpoint, runRoute(id, attempt))
}

// outline gets the whole run, with no cursor, from a server that is too old to know outlines.
func (s serverRuns) outline(ctx context.Context, id int64, attempt uint, tag string) (*query.Followed, string, error) {
	return restclient.Await[query.Followed](ctx, s.endpoint, outlineRoute(id, attempt), tag)
}

func (s serverRuns) changes(ctx context.Context, id int64, attempt uint, cursor int64) (query.Changes, error) {
	route := fmt.Sprintf("%s/runs/%d/changes?attempt=%d&cursor=%d", restclient.V1, id, attempt, cursor)
	return restclient.Get[query.Changes](ctx, s.endpoint, route)
}

func outlineRoute(id int64, attempt uint) string { return runRoute(id, attempt) + "&view=outline" }

func runRoute(id int64, attempt uint) string {
	return fmt.Sprintf("%s/runs/%d?attempt=%d", restclient.V1, id, attempt)
}

// readLog goes on where it was if the server drops it, as that does while a pager holds up the output.
func (s serverRuns) readLog(ctx context.Context, job report.Job, try int, offset int64, emit func([]byte)) (int64, error) {
	for {
		reached, err := s.endpoint.ReadLog(ctx, job.JobID, try, offset, emit)
		if !restclient.Passing(err) || reached == offset {
			return reached, err
		}
		offset = reached
	}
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

func (l localRuns) whole(_ context.Context, id int64, attempt uint) (query.Run, error) {
	run, err := l.store.Run(id)
	if err != nil {
		return query.Run{}, err
	}
	if attempt > 1 {
		return query.Run{}, fmt.Errorf("run %d has no attempt %d; a local run has only one, "+
			"and 'baton logs --try' chooses among a job's retries", id, attempt)
	}
	return run, nil
}

// outline never waits, and so needs no tag. It gives no cursor either.
func (l localRuns) outline(ctx context.Context, id int64, attempt uint, _ string) (*query.Followed, string, error) {
	run, err := l.whole(ctx, id, attempt)
	if err != nil {
		return nil, "", err
	}
	return &query.Followed{Run: run}, "", nil
}

func (localRuns) changes(context.Context, int64, uint, int64) (query.Changes, error) {
	return query.Changes{}, errors.New("a local run has no cursor to follow")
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
