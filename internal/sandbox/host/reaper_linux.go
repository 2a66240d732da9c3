package host

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// reaper adopts the orphans of every job, so that neither setsid nor a double
// fork takes a process out of sight. Being a subreaper is a property of the whole
// process, so there is one.
type reaper struct {
	// session is Baton's own.
	session int
	// blind is set where the kernel has no subreapers, as qemu-user has none. Only their environment then shows orphans.
	blind bool
	// spawning is held for reading from a fork until its pid is in steps.
	spawning sync.RWMutex

	mu sync.Mutex
	// steps gives the job of each process that was started and has not been waited for.
	steps map[int]*family
	// families holds the jobs that have not ended.
	families []*family
	// suspects holds, for an orphan that shows no sign of its job, the jobs that it may belong to.
	suspects map[int][]*family
}

// theReaper makes this process a subreaper the first time that it is called.
var theReaper = sync.OnceValues(func() (*reaper, error) {
	session, err := unix.Getsid(0)
	if err != nil {
		return nil, fmt.Errorf("find Baton's session: %w", err)
	}
	blind := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != nil
	r := &reaper{session: session, blind: blind, steps: map[int]*family{}, suspects: map[int][]*family{}}

	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() { // The goroutine lives as long as the process.
		const restBetweenRounds = 5 * time.Millisecond
		for range exits {
			r.orphans() // An orphan that is not reaped would look alive to `kill -0`.
			time.Sleep(restBetweenRounds)
		}
	}()
	return r, nil
})

// orphans reaps the adopted processes that have ended, and returns the others.
func (r *reaper) orphans() []int {
	// Orphans go to the main thread. Baton's own helpers stay in its session.
	adopted := slices.DeleteFunc(children(os.Getpid(), strconv.Itoa(os.Getpid())), func(child int) bool {
		session, err := unix.Getsid(child)
		return err != nil || session == r.session || r.isStep(child)
	})
	if len(adopted) == 0 {
		return nil
	}
	r.spawning.Lock()
	defer r.spawning.Unlock()
	return slices.DeleteFunc(adopted, func(child int) bool {
		if r.isStep(child) {
			return true
		}
		ended, _ := unix.Wait4(child, nil, unix.WNOHANG, nil)
		if ended == 0 {
			return false
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.suspects, child)
		return true
	})
}

func (r *reaper) isStep(pid int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.steps[pid] != nil
}
