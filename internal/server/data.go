package server

import (
	"baton/internal/base/filelock"
	"baton/internal/server/forges"
	"baton/internal/server/identity/access"
	"baton/internal/server/identity/oidc"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The names in a server's folder.
const (
	Database   = "server.db"
	Blobs      = "blobs"
	KeyFile    = "secret-key"
	AdminToken = "admin-token"
	lockFile   = "lock"
	// movedSuffix is added to the name of a database that has moved to PostgreSQL.
	movedSuffix = ".moved"
)

// adminTokenSetting is there once the administrator's token has been written, which every first start does.
const adminTokenSetting = "admin_token"

// folder is a server's folder, locked and opened.
type folder struct {
	lock *os.File
	data Data
}

// close ignores failures, since every commit is on the disk already.
func (f *folder) close() {
	_ = f.data.DB.Close()
	_ = f.lock.Close()
}

func openFolder(ctx context.Context, config Config) (*folder, error) {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; choose another folder with --data", err)
	}
	blobs, err := config.Storage.openBlobs(config.Dir)
	if err != nil {
		return nil, err
	}
	lock, err := filelock.Try(filepath.Join(config.Dir, lockFile))
	if errors.Is(err, filelock.ErrHeld) {
		return nil, fmt.Errorf("another server is using %s", config.Dir)
	}
	if err != nil {
		return nil, err
	}

	path := filepath.Join(config.Dir, Database)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		// The folder may be older than the server, and open to all. This fails unless it is this user's own.
		_ = os.Chmod(config.Dir, 0o700)
	}
	db, err := openDatabase(ctx, path, config.Storage.Database)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}

	f := &folder{lock: lock, data: Data{DB: db, Blobs: blobs}}
	if err := f.prepare(ctx, config); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// prepare checks that the database, the blobs and the key belong together, and makes the first tokens.
func (f *folder) prepare(ctx context.Context, config Config) error {
	if err := pair(ctx, f.data.DB, f.data.Blobs, config.Storage != Storage{}); err != nil {
		return err
	}
	if err := f.openVault(ctx, config); err != nil {
		return err
	}
	return f.makeTokens(ctx, config)
}

// openDatabase opens PostgreSQL if there is a URL, and otherwise the SQLite file at a path. It refuses to leave data behind.
func openDatabase(ctx context.Context, path, postgresURL string) (database.DB, error) {
	switch {
	case postgresURL != "" && exists(path):
		return database.DB{}, fmt.Errorf("%s holds this server's data; 'baton migrate' moves it to PostgreSQL", path)
	case postgresURL != "":
		return database.OpenPostgres(ctx, postgresURL)
	case !exists(path) && exists(path+movedSuffix):
		const moved = "this server's data has moved to PostgreSQL; serve with --database or, to go back, rename %s"
		return database.DB{}, fmt.Errorf(moved, path+movedSuffix)
	default:
		return database.OpenDurable(ctx, path)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// writeSecret replaces a file that only its owner may read. The file is on the disk when this returns.
func writeSecret(ctx context.Context, dir, name, text string) error {
	_, err := blob.Durable{Disk: blob.Disk(dir)}.Put(ctx, name, strings.NewReader(text))
	return err
}

// openVault reads the key, or makes one. A new key is stored only once it is known to lock nothing away.
func (f *folder) openVault(ctx context.Context, config Config) error {
	path := cmp.Or(config.KeyFile, filepath.Join(config.Dir, KeyFile))
	key, err := secrets.ReadKey(path)
	isNew := errors.Is(err, fs.ErrNotExist) && config.KeyFile == ""
	if isNew {
		key = secrets.NewKey()
	} else if err != nil {
		return err
	}

	db := f.data.DB
	erasers := []secrets.Eraser{repos.EraseCredentials, forges.EraseCredentials, oidc.EraseKeys}
	vault, err := secrets.Open(ctx, db, key, config.ForgetSecrets, erasers...)
	switch {
	case errors.Is(err, secrets.ErrWrongKey) && db.Shared():
		return fmt.Errorf("every server of a database needs the same key, and %s does not hold it; "+
			"copy it from the first, or name it with --secret-key-file", path)
	case errors.Is(err, secrets.ErrWrongKey):
		return fmt.Errorf("the stored secrets need the key that they were encrypted with, and %s does not hold it; "+
			"put it there, or start with --forget-secrets and set them again", path)
	case err != nil:
		return err
	}

	f.data.Key = key
	f.data.Vault = vault
	if isNew {
		return writeSecret(ctx, config.Dir, KeyFile, key.Text())
	}
	return nil
}

// makeTokens adopts the tokens that the config gives. At the first start it also writes an administrator's token
// to a file, unless the config gives one. That file can then be deleted.
func (f *folder) makeTokens(ctx context.Context, config Config) error {
	tokens := access.NewStore(f.data.DB)
	for role, text := range config.Tokens {
		if err := tokens.Adopt(ctx, string(role), role, text); err != nil {
			return err
		}
	}

	var isFirstStart bool
	err := f.data.DB.Write(ctx, func(tx *database.Tx) error {
		isFirstStart = tx.AddSetting(adminTokenSetting, "written")
		return nil
	})
	if err != nil {
		return fmt.Errorf("record the first start: %w", err)
	}
	if config.Tokens[access.Admin] != "" || !isFirstStart && !config.ResetAdminToken {
		return nil
	}

	if err := writeAdminToken(ctx, config.Dir, tokens); err != nil {
		return fmt.Errorf("%w; start again with --reset-admin-token", err)
	}
	config.Log.Info("wrote the administrator's token", "file", filepath.Join(config.Dir, AdminToken))
	return nil
}

func writeAdminToken(ctx context.Context, dir string, tokens *access.Store) error {
	text, err := tokens.Replace(ctx, "admin", access.Admin)
	if err != nil {
		return err
	}
	return writeSecret(ctx, dir, AdminToken, text+"\n")
}
