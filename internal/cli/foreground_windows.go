package cli

import "os"

func inForeground(*os.File) bool { return true }

func reclaimTerminal() {}
