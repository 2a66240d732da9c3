package cli

import (
	"baton/internal/local"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// interrupts turns the first Ctrl-C into a cancellation, and the second, or SIGQUIT, into a kill.
type interrupts struct {
	signals chan os.Signal
	count   atomic.Int32
	// lent is set while a debug shell has the terminal, and with it Ctrl-C.
	lent   atomic.Bool
	killed chan struct{}
	stop   chan struct{}
	relay  sync.WaitGroup
}

func catchInterrupts() *interrupts {
	return &interrupts{signals: stopSignals(), killed: make(chan struct{}), stop: make(chan struct{})}
}

// raise stands in for the signal while the terminal is in raw mode.
func (i *interrupts) raise() {
	select {
	case i.signals <- os.Interrupt:
	default:
	}
}

// advice says what the next Ctrl-C does.
func (i *interrupts) advice() string {
	switch i.count.Load() {
	case 0:
		return "Ctrl-C cancels"
	case 1:
		return "Cancelling; Ctrl-C again ends everything, clean-up steps too"
	}
	return "Ending everything"
}

// deliver passes the signals on to a run, until release is called. With announce, it prints the advice after each.
func (i *interrupts) deliver(run *local.Run, announce bool) {
	i.relay.Go(func() {
		for {
			select {
			case <-i.stop:
				return
			case received := <-i.signals:
				if received == os.Interrupt && i.lent.Load() {
					continue
				}
				i.apply(received, run)
				if announce {
					tell("baton: %s", i.advice())
				}
			}
		}
	})
}

func (i *interrupts) apply(received os.Signal, run *local.Run) {
	const reason = "by the user"
	if received == syscall.SIGQUIT { // It counts as a second Ctrl-C.
		i.count.CompareAndSwap(0, 1)
	}
	switch i.count.Add(1) {
	case 1:
		run.Cancel(reason)
	case 2:
		run.Kill(reason)
		close(i.killed)
	}
}

// await waits for output to be printed, but not for long once the user has insisted.
func (i *interrupts) await(printed <-chan struct{}) {
	select {
	case <-printed:
	case <-i.killed:
		select {
		case <-printed:
		case <-time.After(time.Second):
		}
	}
	signal.Stop(i.signals) // Nothing is left to clean up, so a further Ctrl-C may end Baton.
}

func (i *interrupts) release() {
	signal.Stop(i.signals)
	close(i.stop)
	i.relay.Wait()
}
