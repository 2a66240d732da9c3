package cli

import (
	"baton/internal/server"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

const databaseVariable = "BATON_DATABASE"

// dataFlag adds --data. Its value goes through dataDir.
func dataFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("data", "", "`DIR` that holds the server's data ($BATON_DATA; default ~/.local/share/baton)")
}

// dataDir returns the folder of a server's data.
// Unlike BATON_HOME, it is not under the user's cache by default, since that may be emptied at any time.
func dataDir(flag string) (string, error) {
	if given := cmp.Or(flag, os.Getenv("BATON_DATA")); given != "" {
		return filepath.Abs(given)
	}
	if home := os.Getenv("BATON_HOME"); home != "" {
		return filepath.Abs(filepath.Join(home, "server"))
	}
	if shared := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(shared) {
		return filepath.Join(shared, "baton"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; name a folder with --data", err)
	}
	return filepath.Join(home, ".local", "share", "baton"), nil
}

// sharedStorageFlags say where a server keeps what several servers can share.
type sharedStorageFlags struct {
	database string
	blobs    string
}

func (f *sharedStorageFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.database, "database", "",
		"PostgreSQL `URL`, in place of SQLite ($BATON_DATABASE, which can have a password)")
	flags.StringVar(&f.blobs, "blobs", "",
		"`URL` for logs, artifacts and caches: s3://BUCKET/PREFIX?endpoint=URL&region=NAME, or a folder")
}

func (f *sharedStorageFlags) storage() (server.Storage, error) {
	address := strings.TrimSpace(cmp.Or(f.database, os.Getenv(databaseVariable)))
	isPostgres := strings.HasPrefix(address, "postgres://") || strings.HasPrefix(address, "postgresql://")
	switch {
	case address != "" && !isPostgres:
		return server.Storage{}, errors.New("--database needs a URL such as postgres://baton@db.example.com/baton")
	case f.blobs != "" && !strings.Contains(f.blobs, "://") && !filepath.IsAbs(f.blobs):
		return server.Storage{}, errors.New("--blobs needs s3://BUCKET/PREFIX, or a folder's absolute path")
	case hasPassword(f.database):
		return server.Storage{}, errors.New("every user of this machine can read a command line; " +
			"put that URL in BATON_DATABASE, or the password in PGPASSWORD")
	}
	return server.Storage{Database: address, Blobs: f.blobs}, nil
}

func hasPassword(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	_, afterUser := parsed.User.Password()
	return afterUser || parsed.Query().Has("password")
}
