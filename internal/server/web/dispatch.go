package web

import (
	"baton/internal/server/repos"
	"baton/internal/workflow"
	"slices"
)

// dispatchable is a workflow that can be started by hand.
type dispatchable struct {
	workflow repos.Workflow
	// event is what the workflow says under workflow_dispatch.
	event *workflow.Event
}

func (d dispatchable) describe(input workflow.Input) string {
	return d.event.Config.Get("inputs").Get(input.Name).Get("description").Text()
}

// dispatchChoice is what the page that starts a workflow offers.
type dispatchChoice struct {
	repositories []string
	repository   repos.Repository
	workflows    []dispatchable
	environments []string
}

func (s *Server) showDispatch(p *page) error {
	all, err := s.Repositories.All(p.ctx)
	if err != nil {
		return err
	}
	if len(all) == 0 {
		return p.redirect("/")
	}
	choice := dispatchChoice{repositories: namesOf(all), repository: all[0]}
	if i := slices.Index(choice.repositories, p.query("repository")); i >= 0 {
		choice.repository = all[i]
	}

	workflows, err := s.Repositories.Workflows(p.ctx, choice.repository)
	if err != nil {
		return err
	}
	for _, w := range workflows {
		event, err := s.Workflows.DispatchEvent(p.ctx, choice.repository, w.Path)
		if err != nil {
			return err
		}
		if event != nil && !w.Disabled {
			choice.workflows = append(choice.workflows, dispatchable{workflow: w, event: event})
		}
	}

	environments, err := s.Repositories.Environments(p.ctx, choice.repository)
	if err != nil {
		return err
	}
	for _, e := range environments {
		choice.environments = append(choice.environments, e.Name)
	}
	return p.show(dispatchPage(p, choice))
}
