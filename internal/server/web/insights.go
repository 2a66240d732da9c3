package web

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/result"
	"baton/internal/server/runs/query"
	"time"
)

const insightDays = 30

// instability is what has been unreliable in one repository.
type instability struct {
	repository string
	found      diagnose.Instability
}

func (s *Server) showInsights(p *page) error {
	all, err := s.Repositories.All(p.ctx)
	if err != nil {
		return err
	}
	now := time.Now()
	chosen := p.query("repository")

	var chosenID int64
	var unstable []instability
	for _, r := range all {
		if r.Name == chosen {
			chosenID = r.ID
		} else if chosen != "" {
			continue
		}
		found, err := s.Runs.Flaky(p.ctx, r.ID, now.AddDate(0, 0, -insightDays))
		if err != nil {
			return err
		}
		if len(found.Flaky) > 0 || len(found.Runners) > 0 {
			unstable = append(unstable, instability{repository: r.Name, found: found})
		}
	}

	insights, err := s.Runs.Insights(p.ctx, chosenID, insightDays, now)
	if err != nil {
		return err
	}
	return p.show(insightsPage(p, namesOf(all), insights, unstable))
}

// totalOf sums up the runs of all the days.
func totalOf(days []query.Day) query.Day {
	var total query.Day
	for _, d := range days {
		total.Passed += d.Passed
		total.Failed += d.Failed
	}
	return total
}

// lostToInfrastructure sums up the hours of the failures that were not the workflows' own.
func lostToInfrastructure(losses []query.Loss) query.Loss {
	var lost query.Loss
	for _, l := range losses {
		if l.Cause != result.CauseCode && l.Cause != result.CauseConfig && l.Cause != result.CauseTimeout {
			lost.MachineHours += l.MachineHours
			lost.AcceleratorHours += l.AcceleratorHours
		}
	}
	return lost
}

func successRate(d query.Day) float64 {
	return 100 * float64(d.Passed) / float64(max(d.Passed+d.Failed, 1))
}
