// Package secrecy keeps a process's credentials from the programs that it starts.
package secrecy

import "os"

// Shield removes variables from the environment, once they have been read. On Linux it also
// hides this process's memory from other processes of its user, unless that is root.
func Shield(variables ...string) {
	for _, name := range variables {
		_ = os.Unsetenv(name) // It fails only for an invalid name.
	}
	shield(variables)
}
