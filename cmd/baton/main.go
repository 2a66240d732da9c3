// Baton runs GitHub Actions workflows, unchanged, on your own machines.
package main

import (
	"baton/internal/cli"
	"os"
)

// version is set by a release build, with -ldflags "-X main.version=...".
var version string

func main() { os.Exit(cli.Main(os.Args[1:], version)) }
