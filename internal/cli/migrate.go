package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/server"
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"
)

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Move a stopped server's data to PostgreSQL and S3",
		Args:  cobra.NoArgs,
		Long: `Copy a stopped server's database to a new PostgreSQL one and, with --blobs, its logs, artifacts
and caches to a bucket. Either can have moved before. Nothing is deleted; server.db is renamed
server.db.moved at the end.`,
		Example: "  baton migrate --database postgres://baton@db/baton --blobs s3://ci/baton",
	}
	data := dataFlag(cmd)
	var shared sharedStorageFlags
	shared.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := dataDir(*data)
		if err != nil {
			return err
		}
		to, err := shared.storage()
		if err != nil {
			return err
		}
		if to.Database == "" {
			return errors.New("name the new database with --database")
		}

		moved, err := server.Move(cmd.Context(), dir, to)
		if err != nil {
			return failed(err)
		}
		tell("Copied %d rows, and %d blobs of %s. Serve with the same flags; every server needs the key in %s.",
			moved.Rows, moved.Blobs, bytesize.Format(moved.Bytes), filepath.Join(dir, server.KeyFile))
		return nil
	}
	return cmd
}
