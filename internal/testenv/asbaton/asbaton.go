//go:build unix

// Package asbaton puts a test binary on PATH as baton. The commands that a test starts are then built with
// the test's own flags, so the race detector covers them.
package asbaton

import (
	"baton/internal/cli"
	"baton/internal/testenv"
	"os"

	"github.com/rogpeppe/go-internal/testscript"
)

// Main is the whole TestMain of an end-to-end package.
func Main(suite testenv.Suite) {
	testscript.Main(suite, map[string]func(){"baton": baton})
}

// baton does what the main function of cmd/baton does.
func baton() {
	os.Exit(cli.Main(os.Args[1:], "")) //nolint:forbidigo // This is the program's main function.
}
