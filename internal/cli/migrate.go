package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/server"
	"cmp"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

const databaseVariable = "BATON_DATABASE"

// sharedStorageFlags adds --database and --blobs, and returns what reads them.
func sharedStorageFlags(cmd *cobra.Command) func() (server.Storage, error) {
	database := cmd.Flags().String("database", "", "PostgreSQL `URL`, in place of SQLite ($BATON_DATABASE, which can have a password)")
	blobs := cmd.Flags().String("blobs", "", "`URL` for logs, artifacts and caches: s3://BUCKET/PREFIX?endpoint=URL&region=NAME, or a folder")
	return func() (server.Storage, error) {
		s := server.Storage{Database: strings.TrimSpace(cmp.Or(*database, os.Getenv(databaseVariable))), Blobs: *blobs}
		if s.Database != "" && !strings.HasPrefix(s.Database, "postgres://") && !strings.HasPrefix(s.Database, "postgresql://") {
			return s, errors.New("--database needs a URL such as postgres://baton@db.example.com/baton")
		}
		if s.Blobs != "" && !strings.Contains(s.Blobs, "://") && !filepath.IsAbs(s.Blobs) {
			return s, errors.New("--blobs needs s3://BUCKET/PREFIX, or a folder's absolute path")
		}
		if parsed, err := url.Parse(*database); err == nil {
			if _, hasPassword := parsed.User.Password(); hasPassword || parsed.Query().Has("password") {
				return s, errors.New("every user of this machine can read a command line; put that URL in BATON_DATABASE, or the password in PGPASSWORD")
			}
		}
		return s, nil
	}
}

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
	storage := sharedStorageFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, dirErr := dataDir(*data)
		to, err := storage()
		err = cmp.Or(dirErr, err)
		if err != nil || to.Database == "" {
			return cmp.Or(err, errors.New("name the new database with --database"))
		}
		moved, err := server.Move(cmd.Context(), dir, to)
		return failed(tell(err, "Copied %d rows, and %d blobs of %s. Serve with the same flags; every server needs the key in %s.",
			moved.Rows, moved.Blobs, bytesize.Format(moved.Bytes), filepath.Join(dir, server.KeyFile)))
	}
	return cmd
}
