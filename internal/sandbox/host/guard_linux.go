package host

import (
	"baton/internal/sandbox"
	"baton/internal/sandbox/cgroup"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"
)

// guardInterval is how often a guard looks at its job.
const guardInterval = 200 * time.Millisecond

// processGuard kills all the processes of a job that reaches its limit on them. The kernel only refuses new ones, so a job
// that forks without end would stay at the limit, where it burns CPU time and can start no clean-up step.
// A nil processGuard does nothing.
type processGuard struct {
	limit  sandbox.ProcessLimit
	family *family
	// group enforces the limit. Where it is nil, the guard counts the job's processes itself.
	group *cgroup.Group
	// exclusive says that the group holds nothing but the job. A container's also holds the agent.
	exclusive bool

	mu sync.Mutex
	// timer takes the next look. It is nil once the guard has stopped.
	timer *time.Timer
	// refusals is the group's count of refused forks at the last look.
	refusals int64
	// kills counts the times that the job's processes were killed, and told those that a step's exit has shown.
	kills, told int
	// reached is the limit that led to the last kill.
	reached int64
}

// guardProcesses starts a guard for the sandbox, unless there is no limit.
func (s *hostSandbox) guardProcesses(limit sandbox.ProcessLimit, group *cgroup.Group) {
	if limit.Job <= 0 {
		return
	}
	g := &processGuard{limit: limit, family: s.family, group: group, exclusive: group != nil && s.confined}
	if group != nil {
		g.refusals = group.RefusedForks()
	}
	if !g.exclusive {
		reserveThreads(limit.Job)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.timer = time.AfterFunc(guardInterval, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.timer != nil {
			g.look()
			g.timer.Reset(guardInterval)
		}
	})
	s.guard = g
}

// watchStep is called before a step starts. Its result is called when the step has exited and has been reaped.
// That returns the limit that the job has reached since the last step's exit, or 0.
func (g *processGuard) watchStep() func() int64 {
	if g == nil {
		return func() int64 { return 0 }
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.look()
	toldBefore := g.told
	return func() int64 {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.look()
		if g.kills == toldBefore {
			return 0
		}
		g.told = g.kills
		return g.reached
	}
}

// stop ends the guard. It returns an error if the job has reached its limit, and no step's exit has said so.
func (g *processGuard) stop() error {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.look()
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
	if g.kills > g.told {
		return sandbox.TooManyProcesses{Limit: g.reached}
	}
	return nil
}

// look kills the job's processes if it has reached its limit. The caller holds the lock.
func (g *processGuard) look() {
	if g.timer == nil {
		return
	}
	reached := g.reachedLimit()
	if reached == 0 {
		return
	}
	g.reached = reached
	g.kills++
	// Closing the sandbox reports the processes that will not end.
	if g.exclusive {
		_ = g.group.Empty()
	}
	_ = g.family.killAll()
	if g.group != nil {
		g.refusals = g.group.RefusedForks()
	}
}

// reachedLimit returns the limit that the job has reached since the last look, or 0.
func (g *processGuard) reachedLimit() int64 {
	if g.group == nil {
		if machineMayHaveMoreThan(g.limit.Job) && g.family.countThreads() > g.limit.Job {
			return g.limit.Job
		}
		return 0
	}

	before := g.refusals
	g.refusals = g.group.RefusedForks()
	if g.refusals > before {
		// The limit that refused may be another. An older kernel keeps no peak by which to tell.
		if peak := g.group.Processes().Peak; peak >= g.limit.Job || peak == 0 && !g.group.PoolIsFull() {
			return g.limit.Job
		}
	}
	if g.exclusive && g.group.PoolIsFull() && g.group.Processes().Current > g.limit.Share {
		return g.limit.Share
	}
	return 0
}

// machineMayHaveMoreThan compares a number with that of all threads, which is much quicker to get than that of one job's.
func machineMayHaveMoreThan(threads int64) bool {
	text, _ := os.ReadFile("/proc/loadavg") // It reads "0.20 0.18 0.12 1/80 11206", for 80 threads.
	_, after, _ := strings.Cut(string(text), "/")
	var all int64
	_, _ = fmt.Sscan(after, &all)
	return all == 0 || all > threads
}

// threadReserve makes reserveThreads work once in a process.
var threadReserve sync.Once

// reserveThreads makes threads ahead of need, for a Baton that shares a limit with its jobs.
// Go crashes if the kernel refuses it a thread, but it keeps those that it has made, and uses them again.
func reserveThreads(limit int64) {
	threadReserve.Do(func() {
		const forSystemCalls = 16
		var locked, released sync.WaitGroup
		count := int(min(int64(runtime.GOMAXPROCS(0))+forSystemCalls, limit/4))
		locked.Add(count)
		for range count {
			released.Go(func() {
				runtime.LockOSThread()
				defer runtime.UnlockOSThread()
				locked.Done()
				locked.Wait()
			})
		}
		released.Wait()
	})
}
