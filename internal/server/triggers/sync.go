package triggers

import (
	"baton/internal/base/logs"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/repos"
	"baton/internal/source/git"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// How long git may take to list a repository's refs, and to fetch them.
const (
	listTimeout  = time.Minute
	fetchTimeout = 2 * time.Hour
)

// syncer lets one sync of a repository run at a time, and answer for all who asked before it began.
type syncer struct {
	turn  sync.Mutex
	began time.Time
	err   error

	// The intake's mutex guards these.
	waiting int
	ended   time.Time
}

func (in *Intake) syncer(id int64) *syncer {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.syncers[id] == nil {
		in.syncers[id] = &syncer{}
	}
	return in.syncers[id]
}

func (in *Intake) beginSync(id int64) <-chan error {
	s := in.syncer(id)
	asked := time.Now()
	done := make(chan error, 1)
	count := func(change int) {
		in.mu.Lock()
		defer in.mu.Unlock()
		s.waiting = s.waiting + change
		s.ended = time.Now()
	}
	count(1)
	in.working.Go(func() {
		defer count(-1)
		s.turn.Lock()
		defer s.turn.Unlock()
		if !s.began.After(asked) {
			s.began = time.Now()
			s.err = in.sync(in.lifetime, id)
		}
		done <- s.err
	})
	return done
}

// Sync fetches a repository, and starts the runs for what was pushed. Ending ctx ends only the wait.
func (in *Intake) Sync(ctx context.Context, id int64) error {
	select {
	case err := <-in.beginSync(id):
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (in *Intake) poll(ctx context.Context) error {
	const atOnce = 8
	all, err := repos.Repositories(ctx, in.DB)
	begun := 0
	for _, repository := range all {
		s := in.syncer(repository.ID)
		in.mu.Lock()
		due := repository.PollSeconds > 0 && s.waiting == 0 && time.Since(s.ended) >= time.Duration(repository.PollSeconds)*time.Second
		in.mu.Unlock()
		if due && begun < atOnce {
			in.beginSync(repository.ID)
			begun++
		}
	}
	return err
}

// sync records how it went, and logs a problem once.
func (in *Intake) sync(ctx context.Context, id int64) error {
	repository, err := repos.RepositoryByID(ctx, in.DB, id)
	if err != nil {
		return err
	}
	problem := ""
	if err = in.catchUp(ctx, repository); err != nil {
		problem = fmt.Sprintf("%.500s", logs.OneLine(err.Error()))
	}
	if problem != repository.Problem && ctx.Err() == nil {
		_, recordErr := in.DB.Change(ctx, `UPDATE repositories SET problem = $2 WHERE id = $1`, id, problem)
		in.Log.Warn("repository's state changed", "repository", repository.Name, "reachable", problem == "", "problem", problem)
		err = cmp.Or(err, recordErr)
	}
	return err
}

// fetch brings the mirror up to date, unless the upstream is as known. It returns the refs, and sets the default branch.
func (in *Intake) fetch(ctx context.Context, repository *repos.Repository, known map[string]string) (map[string]string, error) {
	upstream, err := in.upstream(ctx, *repository)
	if err != nil {
		return nil, err
	}
	listing, stop := context.WithTimeoutCause(ctx, listTimeout, fmt.Errorf("git did not answer in %v", listTimeout))
	defer stop()
	refs, branch, err := upstream.Refs(listing)
	if err != nil {
		return nil, err
	}
	if mirror := in.Depot.Mirror(repository.ID); known == nil || !maps.Equal(refs, known) || !mirror.Exists() {
		fetching, stop := context.WithTimeout(ctx, fetchTimeout)
		defer stop()
		err = mirror.Fetch(fetching, upstream)
		if err == nil {
			refs, err = mirror.Refs(ctx)
		}
	}
	// A bare repository's HEAD often names a branch that was never pushed.
	branches := []string{branch, repository.DefaultBranch, "main", "master"}
	for _, ref := range slices.Sorted(maps.Keys(refs)) {
		branches = append(branches, strings.TrimPrefix(ref, "refs/heads/"))
	}
	if i := slices.IndexFunc(branches, func(name string) bool { return refs["refs/heads/"+name] != "" }); i >= 0 {
		repository.DefaultBranch = branches[i]
	}
	return refs, err
}

func (in *Intake) catchUp(ctx context.Context, repository repos.Repository) error {
	known, err := repository.Refs(ctx, in.DB)
	if err != nil {
		return err
	}
	was := repository.DefaultRef()
	refs, err := in.fetch(ctx, &repository, known)
	if err != nil || was == repository.DefaultRef() && maps.Equal(refs, known) {
		return err
	}
	trunk, err := in.tree(ctx, repository.ID, refs[repository.DefaultRef()])
	if err != nil {
		return err
	}
	if was != repository.DefaultRef() || known[was] != refs[was] {
		if err := in.DB.Write(ctx, func(tx *database.Tx) error { return index(ctx, tx, repository, trunk) }); err != nil {
			return err
		}
	}
	for _, ref := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(known)), maps.Keys(refs))))) {
		if known[ref] != refs[ref] {
			err = errors.Join(err, in.push(ctx, repository, trunk, ref, known[ref], refs[ref]))
		}
	}
	return err
}

var skipMarker = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)\[(skip ci|ci skip|no ci|skip actions|actions skip)\]|\n\nskip-checks: ?true$`)
})

// push starts the runs for a ref that has moved, in the transaction that records the move. No commit is "".
// A forge tells of a push itself, with who made it, so there this only leaves a stand-in.
func (in *Intake) push(ctx context.Context, repository repos.Repository, trunk *tree, ref, before, after string) error {
	if repository.ForgeID != 0 {
		return in.DB.Write(ctx, func(tx *database.Tx) error {
			if repository.MoveRef(tx, ref, before, after) {
				d := in.standIn("push", expr.ObjectOf(map[string]string{
					"ref":    ref,
					"before": before,
					"after":  cmp.Or(after, git.NoCommit),
				}))
				d.supersede(tx, repository)
				d.insert(tx, repository)
			}
			return nil
		})
	}
	occasions, movedErr := in.moved(ctx, repository, trunk, ref, before, after)
	starts, err := in.startsOfAll(ctx, occasions)
	err = cmp.Or(movedErr, err)
	if err == nil {
		_, err = in.Start(ctx, repository, func(tx *database.Tx) bool {
			return repository.MoveRef(tx, ref, before, after)
		}, starts)
	}
	return err
}

// moved returns the events that GitHub would send for a ref's move.
func (in *Intake) moved(ctx context.Context, repository repos.Repository, trunk *tree, ref, before, after string) ([]occasion, error) {
	kind := "branch"
	name := strings.TrimPrefix(ref, "refs/heads/")
	if tag, isTag := strings.CutPrefix(ref, "refs/tags/"); isTag {
		kind = "tag"
		name = tag
	}
	named := expr.NewObject().SetString("ref", name).SetString("ref_type", kind)
	var occasions []occasion
	switch t, err := in.tree(ctx, repository.ID, after); {
	case errors.Is(err, git.ErrNoCommit): // a tag of something else
	case err != nil:
		return nil, err
	case after == "":
		occasions = append(occasions, onTrunk(repository, trunk, "delete", "baton", named))
	default:
		o := occasion{
			repository: repository,
			name:       "create",
			ref:        ref,
			actor:      cmp.Or(t.head.Author(), "baton"),
			tree:       t,
			trunk:      trunk,
			payload:    named,
		}
		if before == "" {
			occasions = append(occasions, o)
		}
		if !skipMarker().MatchString(t.head.Message) {
			occasions = append(occasions, in.pushed(ctx, o, before))
		}
	}
	return occasions, nil
}

// pushed makes a push of an occasion. A new branch is compared with where it left the default one.
func (in *Intake) pushed(ctx context.Context, o occasion, before string) occasion {
	mirror := in.Depot.Mirror(o.repository.ID)
	after := o.tree.head.ID
	base := before
	span := before + ".." + after
	if before == "" {
		base = cmp.Or(o.trunk.head.ID, git.NoCommit)
		span = o.trunk.head.ID + "..." + after
	}
	if before == "" && o.ref == o.repository.DefaultRef() {
		base, span = git.NoCommit, git.NoCommit // which cannot be compared, and so passes every path filter
	}
	commits, _ := mirror.Pushed(ctx, base, after) // they only adorn the payload
	listed := []githubjson.Commit{}
	for _, commit := range commits {
		listed = append(listed, githubjson.CommitOf(commit))
	}
	o.name = "push"
	o.changes = sync.OnceValues(func() ([]string, bool) { return mirror.ChangedFiles(ctx, span) })
	o.payload = expr.NewObject().SetString("before", cmp.Or(before, git.NoCommit)).Set("created", expr.Bool(before == "")).
		Set("forced", expr.Bool(before != "" && !mirror.Contains(ctx, after, before))).Set("commits", asValue(listed))
	return o
}
