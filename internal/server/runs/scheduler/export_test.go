package scheduler

import "context"

// Dispatch and CheckDeadlines are one round of Run's loops. Tests call them, so that events come in the order that they choose.

func (s *Scheduler) Dispatch(ctx context.Context) error { return s.dispatch(ctx) }

func (s *Scheduler) CheckDeadlines(ctx context.Context) error {
	if err := s.checkDeadlines(ctx); err != nil {
		return err
	}
	return s.endWaits(ctx)
}

func (s *Scheduler) ContinueRuns(ctx context.Context) error { return s.continueRuns(ctx) }

// LimitDecisions makes small runs fall behind, as large ones do.
func (s *Scheduler) LimitDecisions(atOnce int) { s.decisionsAtOnce = atOnce }

// ForgetPlans loses the planners and workflows in memory, as a restart does, but begins no grace for runners.
func (s *Scheduler) ForgetPlans() { s.plans = newPlanCache() }

// OtherServer returns a function that exchanges the plans in memory for those of another server, as if that took over.
func (s *Scheduler) OtherServer() (takeOver func()) {
	other := newPlanCache()
	return func() { s.plans, other = other, s.plans }
}
