package web

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/result"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"cmp"
	"slices"
	"strings"
	"time"
)

const maxWaiting = 200

func (s Server) fleet(p *page) error {
	fleet, fleetErr := store.ReadFleet(p.ctx, s.DB, time.Now())
	queue, total, err := query.Queue(p.ctx, s.Scheduler, database.Page{Limit: maxWaiting})
	return p.show(fleetPage(p, fleet, queue, total), cmp.Or(fleetErr, err))
}

const insightDays = 30

type instability struct {
	repository string
	diagnose.Instability
}

func (s Server) insights(p *page) error {
	all, err := repos.Repositories(p.ctx, s.DB)
	var chosen int64
	var unstable []instability
	for _, r := range all {
		if r.Name == p.query("repository") {
			chosen = r.ID
		} else if p.query("repository") != "" {
			continue
		}
		found, flakyErr := query.Flaky(p.ctx, s.DB, r.ID, time.Now().AddDate(0, 0, -insightDays))
		err = cmp.Or(err, flakyErr)
		if len(found.Flaky)+len(found.Runners) > 0 {
			unstable = append(unstable, instability{r.Name, found})
		}
	}
	insights, reckonErr := query.Reckon(p.ctx, s.DB, chosen, insightDays, time.Now())
	return p.show(insightsPage(p, namesOf(all), insights, unstable), cmp.Or(err, reckonErr))
}

// totals sums up the period, with the hours that the infrastructure cost.
func totals(insights query.Insights) (all query.Day, lost query.Loss) {
	for _, d := range insights.Days {
		all.Passed = all.Passed + d.Passed
		all.Failed = all.Failed + d.Failed
	}
	for _, l := range insights.Losses {
		if l.Cause != result.CauseCode && l.Cause != result.CauseConfig && l.Cause != result.CauseTimeout {
			lost.MachineHours = lost.MachineHours + l.MachineHours
			lost.AcceleratorHours = lost.AcceleratorHours + l.AcceleratorHours
		}
	}
	return all, lost
}

func successRate(d query.Day) float64 {
	return 100 * float64(d.Passed) / float64(max(d.Passed+d.Failed, 1))
}

// values are the secrets and variables of one scope.
type values struct {
	scopes             []string
	scope              string
	secrets, variables []secrets.Entry
}

func (s Server) settings(p *page) error {
	all, err := repos.Repositories(p.ctx, s.DB)
	tokens, tokensErr := s.Access.Tokens(p.ctx)
	var v values
	for _, r := range all {
		if owner, _, _ := strings.Cut(r.Name, "/"); !slices.Contains(v.scopes, owner) {
			v.scopes = append(v.scopes, owner)
		}
		v.scopes = append(v.scopes, r.Name)
		environments, environmentsErr := r.Environments(p.ctx, s.DB)
		for _, e := range environments {
			v.scopes = append(v.scopes, r.Name+":"+e.Name)
		}
		err = cmp.Or(err, environmentsErr)
	}
	var secretsErr, variablesErr error
	if len(all) > 0 {
		v.scope = all[0].Name
		if slices.Contains(v.scopes, p.query("scope")) {
			v.scope = p.query("scope")
		}
		scope := secrets.Of(v.scope)
		if repository, environment, ok := strings.Cut(v.scope, ":"); ok {
			scope = secrets.Environment(repository, environment)
		}
		v.secrets, secretsErr = s.Vault.List(p.ctx, secrets.Secrets, scope)
		v.variables, variablesErr = s.Vault.List(p.ctx, secrets.Variables, scope)
	}
	return p.show(settingsPage(p, all, v, tokens), cmp.Or(err, tokensErr, secretsErr, variablesErr))
}
