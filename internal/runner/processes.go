package runner

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"cmp"
)

const (
	// leastOwnProcesses is how many processes and threads a runner keeps for itself, if its ceiling is twice that.
	leastOwnProcesses = 256
	// ampleProcesses is enough for a large build on many cores. A job gets so many if that leaves room for two more such jobs.
	ampleProcesses = 16_384
	// leastInContainer is the lowest default for a container, which does not count toward a low ceiling of its runner.
	leastInContainer = 4096
)

// ProcessLimit returns the limit of each job of a runner with some slots. Wanted is the owner's choice, or 0.
func ProcessLimit(wanted int64, slots int) sandbox.ProcessLimit {
	return divideProcesses(host.ProcessCeiling(), wanted, slots)
}

// divideProcesses shares out the processes that a runner can have, its own included. A ceiling of 0 is none.
func divideProcesses(ceiling, wanted int64, slots int) sandbox.ProcessLimit {
	if ceiling == 0 {
		job := cmp.Or(wanted, host.UsualProcesses)
		return sandbox.ProcessLimit{Job: job, Container: job}
	}
	own := min(max(ceiling/4, leastOwnProcesses), ceiling/2)
	pool := ceiling - own
	share := max(pool/int64(max(slots, 1)), 1)
	// Jobs seldom all have their most at once, so with many slots each may have more than its share.
	usual := min(max(share, min(pool/3, ampleProcesses)), host.UsualProcesses)
	job := min(cmp.Or(wanted, usual), pool)
	return sandbox.ProcessLimit{
		Job:       job,
		Pool:      pool,
		Share:     min(share, job),
		Container: cmp.Or(wanted, max(usual, leastInContainer)),
	}
}
