package tui

import "os"

// InForeground is always true: a console has no background.
func InForeground(*os.File) bool { return true }

// ReclaimTerminal has nothing to do.
func ReclaimTerminal() {}
