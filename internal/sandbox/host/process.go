package host

import (
	"baton/internal/sandbox"
)

// Suspended is a set of jobs' processes, by id, that are kept from running.
type Suspended map[int]bool

// process is what the platforms' processes share.
type process struct {
	pid     int
	exited  chan sandbox.Exit
	drained chan struct{}
}

func newProcess(pid int) *process {
	return &process{pid: pid, exited: make(chan sandbox.Exit, 1), drained: make(chan struct{})}
}

func (p *process) Exited() <-chan sandbox.Exit { return p.exited }

func (p *process) Drained() <-chan struct{} { return p.drained }
