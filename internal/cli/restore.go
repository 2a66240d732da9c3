package cli

import (
	"baton/internal/server"
	"baton/internal/server/backup"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Unpack a backup, or - for standard input, into a new data folder",
		Args:  cobra.ExactArgs(1),
	}
	data := dataFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := dataDir(*data)
		if err != nil {
			return err
		}
		file := os.Stdin
		if args[0] != "-" {
			file, err = os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
		}

		if err := backup.Restore(cmd.Context(), file, dir); err != nil {
			return failed(err)
		}
		if key := filepath.Join(dir, server.KeyFile); !exists(key) {
			fmt.Fprintf(os.Stderr, "Put the server's key in %s before you start it.\n", key)
		}
		return nil
	}
	return cmd
}
