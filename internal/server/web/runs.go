package web

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/result"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"slices"
	"strings"
)

const runsPerPage = 30

// listedRun is a run with what its row in the list shows besides.
type listedRun struct {
	store.Run
	url    string
	causes []result.Cause
	// withCommit adds the start of the commit's id.
	withCommit bool
}

// runList is one page of runs, with the choices of the filters above it.
type runList struct {
	runs []listedRun
	// older is the id before which the next page starts, or 0 if there is no next page.
	older        int64
	repositories []string
	workflows    []repos.Workflow
}

// listRuns counts no runs and skips none, so its cost does not grow with their number.
func (s *Server) listRuns(p *page) error {
	all, err := s.Repositories.All(p.ctx)
	if err != nil {
		return err
	}
	visible := slices.DeleteFunc(all, func(r repos.Repository) bool { return !p.caller().Sees(r, repos.PublicRuns) })
	chosen, err := p.chooseRepository(visible)
	if err != nil {
		return err
	}
	list := runList{repositories: namesOf(visible)}
	if chosen.ID != 0 {
		list.workflows, err = s.Repositories.Workflows(p.ctx, chosen)
		if err != nil {
			return err
		}
	}

	filter := query.FilterOf(p.r.URL.Query())
	filter.RepositoryID = chosen.ID
	filter.PublicOnly = !p.may(access.Read)
	filter.BeforeID = p.number("before")
	filter.Cause = result.Cause(p.query("cause"))
	if id := p.number("workflow"); slices.ContainsFunc(list.workflows, func(w repos.Workflow) bool { return w.ID == id }) {
		filter.WorkflowID = id
	}
	runs, err := s.Runs.Runs(p.ctx, filter, database.Page{Limit: runsPerPage + 1})
	if err != nil {
		return err
	}
	if len(runs) > runsPerPage {
		runs = runs[:runsPerPage]
		list.older = runs[runsPerPage-1].ID
	}

	for _, run := range runs {
		causes, err := s.Runs.Causes(p.ctx, run)
		if err != nil {
			return err
		}
		list.runs = append(list.runs, listedRun{Run: run, url: runURL(run), causes: causes})
	}
	return p.show(runsPage(p, list))
}

// chooseRepository returns the repository that the page's address names, or the zero Repository if it names none.
// A stranger is asked to sign in if there is nothing to see, or if the repository is not among the visible ones.
func (p *page) chooseRepository(visible []repos.Repository) (repos.Repository, error) {
	name := p.query("repository")
	for _, r := range visible {
		if strings.EqualFold(r.Name, name) {
			return r, nil
		}
	}
	switch {
	case !p.may(access.Read) && (len(visible) == 0 || name != ""):
		return repos.Repository{}, access.ErrSignIn
	case name != "":
		return repos.Repository{}, usererr.NotFound.Errorf("there is no such repository")
	default:
		return repos.Repository{}, nil
	}
}

func namesOf(repositories []repos.Repository) []string {
	var names []string
	for _, r := range repositories {
		names = append(names, r.Name)
	}
	return names
}
