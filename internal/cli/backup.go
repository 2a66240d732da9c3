package cli

import (
	"baton/internal/server"
	"baton/internal/server/backup"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write a server's data to one file",
		Long: `Write a server's database, logs, artifacts, caches and mirrors to a new .tar.gz file, or with - to
standard output. Run it on the server's machine; the server can go on meanwhile. What its --blobs
keeps outside its folder is left out.

The key that encrypts the secrets is left out, unless you ask for it. Keep it somewhere else.`,
		Args: cobra.ExactArgs(1),
	}
	data := dataFlag(cmd)
	withKey := cmd.Flags().Bool("with-key", false, "include the key, so that whoever has the file has the secrets")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := dataDir(*data)
		switch {
		case err != nil:
			return err
		case args[0] == "-" && isTerminal(os.Stdout):
			return errors.New("a backup is no text; name a file, or use a pipe")
		case args[0] == "-":
			return failed(backup.Write(cmd.Context(), dir, *withKey, os.Stdout))
		case exists(args[0]):
			return fmt.Errorf("%s exists; name a new file", args[0])
		}
		file, err := os.CreateTemp(filepath.Dir(args[0]), filepath.Base(args[0])+".partial-")
		if err != nil {
			return failed(err)
		}
		if err := cmp.Or(backup.Write(cmd.Context(), dir, *withKey, file), file.Sync(), file.Close()); err != nil {
			return failed(errors.Join(err, os.Remove(file.Name())))
		}
		if !*withKey {
			fmt.Fprintf(os.Stderr, "To restore the secrets you will also need %s.\n", filepath.Join(dir, server.KeyFile))
		}
		return failed(os.Rename(file.Name(), args[0]))
	}
	return cmd
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Unpack a backup, or - for standard input, into a new data folder",
		Args:  cobra.ExactArgs(1),
	}
	data := dataFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := dataDir(*data)
		file := os.Stdin
		if err == nil && args[0] != "-" {
			file, err = os.Open(args[0])
		}
		if err != nil {
			return err
		}
		defer file.Close()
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
