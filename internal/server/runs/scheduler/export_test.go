package scheduler

import "context"

// Dispatch and CheckDeadlines are one round of Run's loops. Tests call them, so that events come in the order that they choose.

func (s *Scheduler) Dispatch(ctx context.Context) error { return s.dispatch(ctx) }

func (s *Scheduler) CheckDeadlines(ctx context.Context) error { return s.checkDeadlines(ctx) }

// ForgetPlans loses the planners and workflows in memory, as a restart does, but begins no grace for runners.
func (s *Scheduler) ForgetPlans() { s.plans = newPlanCache() }
