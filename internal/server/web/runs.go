package web

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/result"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"baton/internal/workflow"
	"cmp"
	"slices"
	"strings"
)

const runsPerPage = 30

type listedRun struct {
	store.Run
	url    string
	causes []result.Cause
}

type runList struct {
	runs []listedRun
	// older is the id before which the next page starts, or 0.
	older        int64
	repositories []string
	workflows    []repos.Workflow
}

// listRuns counts nothing and skips nothing, so its cost does not grow with the runs.
func (s Server) listRuns(p *page) error {
	var list runList
	var filter database.Filter
	all, err := repos.Repositories(p.ctx, s.DB)
	all = slices.DeleteFunc(all, func(r repos.Repository) bool { return p.exposure(r) == repos.PublicNothing })
	list.repositories = namesOf(all)
	switch chosen := slices.IndexFunc(all, func(r repos.Repository) bool {
		return strings.EqualFold(r.Name, p.query("repository"))
	}); {
	case err != nil:
		return err
	case chosen >= 0:
		filter.Add("repository_id = ?", all[chosen].ID)
		list.workflows, err = all[chosen].Workflows(p.ctx, s.DB)
	case !p.may(access.Read) && (len(all) == 0 || p.query("repository") != ""):
		return errSignIn
	case p.query("repository") != "":
		return usererr.NotFound.Errorf("there is no such repository")
	case !p.may(access.Read):
		filter.Add("repository_id IN (SELECT id FROM repositories WHERE public <> ?)", repos.PublicNothing)
	}
	if slices.ContainsFunc(list.workflows, func(w repos.Workflow) bool { return w.ID == p.number("workflow") }) {
		filter.Add("workflow_id = ?", p.number("workflow"))
	}
	if p.number("before") > 0 {
		filter.Add("id < ?", p.number("before"))
	}
	store.FilterRuns(&filter, p.query)
	if p.query("cause") != "" {
		filter.Add("id IN (SELECT run_id FROM jobs WHERE fault_cause <> '' AND fault_cause = ?) AND EXISTS (SELECT 1 FROM jobs WHERE run_id = runs.id AND run_attempt = attempt AND fault_cause = ?)", p.query("cause"))
	}
	runs, runsErr := store.Runs(p.ctx, s.DB, filter, database.Page{Limit: runsPerPage + 1})
	if len(runs) > runsPerPage {
		runs, list.older = runs[:runsPerPage], runs[runsPerPage-1].ID
	}
	for _, run := range runs {
		causes, causesErr := database.Column[result.Cause](p.ctx, s.DB, `SELECT DISTINCT fault_cause FROM jobs WHERE run_id = $1 AND run_attempt = $2 AND fault_cause NOT IN ('', 'cancelled') ORDER BY fault_cause`, run.ID, run.Attempt)
		list.runs = append(list.runs, listedRun{run, runURL(run), causes})
		err = cmp.Or(err, causesErr)
	}
	return p.show(runsPage(p, list), cmp.Or(err, runsErr))
}

func namesOf(repositories []repos.Repository) (names []string) {
	for _, r := range repositories {
		names = append(names, r.Name)
	}
	return names
}

// dispatchable is a workflow that can be started by hand.
type dispatchable struct {
	repos.Workflow
	*workflow.Event
}

type dispatchChoice struct {
	repositories []string
	repository   repos.Repository
	workflows    []dispatchable
	environments []string
}

func (s Server) dispatchForm(p *page) error {
	all, err := repos.Repositories(p.ctx, s.DB)
	if len(all) == 0 {
		return cmp.Or(err, p.redirect("/"))
	}
	choice := dispatchChoice{repositories: namesOf(all)}
	choice.repository = all[max(slices.Index(choice.repositories, p.query("repository")), 0)]
	workflows, workflowsErr := choice.repository.Workflows(p.ctx, s.DB)
	for _, w := range workflows {
		event, eventErr := s.DispatchEvent(p.ctx, choice.repository, w.Path)
		err = cmp.Or(err, eventErr)
		if event != nil && !w.Disabled {
			choice.workflows = append(choice.workflows, dispatchable{w, event})
		}
	}
	environments, environmentsErr := choice.repository.Environments(p.ctx, s.DB)
	for _, e := range environments {
		choice.environments = append(choice.environments, e.Name)
	}
	return p.show(dispatchPage(p, choice), cmp.Or(err, workflowsErr, environmentsErr))
}

func (d dispatchable) describe(input workflow.Input) string {
	return d.Config.Get("inputs").Get(input.Name).Get("description").Text()
}
