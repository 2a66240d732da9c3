package cli

import (
	"os"
	"os/signal"
	"syscall"
)

// stopSignals returns a channel that gets each request to stop. Release it with signal.Stop.
func stopSignals() chan os.Signal {
	const backlog = 4
	signals := make(chan os.Signal, backlog)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) { // It is ignored under nohup, and must stay so.
		signal.Notify(signals, syscall.SIGHUP)
	}
	// Whoever reads the output may go away. Dying of the closed pipe would leave the jobs' processes behind.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

// onSignals passes on each request to stop, with how many there have been, until release is called.
func onSignals(handle func(received os.Signal, count int)) (release func()) {
	signals := stopSignals()
	handled := make(chan struct{})
	go func() {
		defer close(handled)
		count := 0
		for received := range signals {
			count++
			handle(received, count)
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
		<-handled
	}
}
