package cli

import (
	"baton/internal/server"
	"baton/internal/server/backup"
	"context"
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
		if err != nil {
			return err
		}
		path := args[0]
		switch {
		case path == "-" && isTerminal(os.Stdout):
			return errors.New("a backup is no text; name a file, or use a pipe")
		case path == "-":
			return failed(backup.Write(cmd.Context(), dir, *withKey, os.Stdout))
		case exists(path):
			return fmt.Errorf("%s exists; name a new file", path)
		}

		if err := writeBackupFile(cmd.Context(), dir, *withKey, path); err != nil {
			return failed(err)
		}
		if !*withKey {
			fmt.Fprintf(os.Stderr, "To restore the secrets you will also need %s.\n", filepath.Join(dir, server.KeyFile))
		}
		return nil
	}
	return cmd
}

// writeBackupFile gives the file its name only once it is whole and on disk.
func writeBackupFile(ctx context.Context, dir string, withKey bool, path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // After a success, no file has that name any more.
	defer file.Close()

	if err := backup.Write(ctx, dir, withKey, file); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
