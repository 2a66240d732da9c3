package cli

import (
	"baton/internal/local"
	"fmt"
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
	i := &interrupts{signals: make(chan os.Signal, 4), killed: make(chan struct{}), stop: make(chan struct{})}
	signal.Notify(i.signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(i.signals, syscall.SIGHUP)
	}
	// Dying of a closed pipe would leave the jobs' processes behind.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return i
}

// raise stands in for the signal while the terminal is in raw mode.
func (i *interrupts) raise() {
	select {
	case i.signals <- os.Interrupt:
	default:
	}
}

func (i *interrupts) advice() string {
	return [...]string{"Ctrl-C cancels", "Cancelling; Ctrl-C again ends everything, clean-up steps too", "Ending everything"}[min(i.count.Load(), 2)]
}

func (i *interrupts) deliver(run *local.Run, announce bool) {
	const reason = "by the user"
	i.relay.Go(func() {
		for {
			select {
			case <-i.stop:
				return
			case received := <-i.signals:
				if received == os.Interrupt && i.lent.Load() {
					continue
				}
				if received == syscall.SIGQUIT {
					i.count.CompareAndSwap(0, 1)
				}
			}
			switch i.count.Add(1) {
			case 1:
				run.Cancel(reason)
			case 2:
				run.Kill(reason)
				close(i.killed)
			}
			if announce {
				fmt.Fprintln(os.Stderr, "baton:", i.advice())
			}
		}
	})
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
	signal.Stop(i.signals) // nothing is left to clean up, so a further Ctrl-C may end Baton
}

func (i *interrupts) release() {
	signal.Stop(i.signals)
	close(i.stop)
	i.relay.Wait()
}
