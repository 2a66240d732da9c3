// Package crash makes a crash of the program look like one.
//
// Go ends a program that panics, or meets a fatal error, with the exit code 2. For Baton that code means bad usage.
package crash

import (
	"baton/internal/cli/secrecy"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
)

// Abort has every later crash print all goroutines, and end the process with SIGABRT. It leaves no core dump,
// which would hold secrets. Go still exits with 2 where it cannot raise that signal: on Windows, and as process 1.
func Abort() {
	secrecy.ForbidCoreDumps()
	debug.SetTraceback("crash")

	// On a fatal signal, Go would pass SIGQUIT from thread to thread to collect their stacks.
	// Baton's commands catch SIGQUIT, so they would hang for ten seconds. A panic needs no signal.
	fatal := make(chan os.Signal, 1)
	signal.Notify(fatal, syscall.SIGABRT, syscall.SIGSEGV, syscall.SIGBUS)
	go func() { // The goroutine lives as long as the process.
		panic(fmt.Sprintf("received the signal '%v'", <-fatal)) //nolint:forbidigo // The process is meant to crash.
	}()
}
