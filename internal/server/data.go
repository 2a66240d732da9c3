package server

import (
	"baton/internal/base/filelock"
	"baton/internal/server/identity/access"
	"baton/internal/server/identity/secrets"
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
)

// data is a server's folder, opened.
type data struct {
	lock  *os.File
	db    database.DB
	blobs blob.Store
	key   secrets.Key
	vault *secrets.Vault
}

func (d *data) close() {
	_ = d.db.Close()
	_ = d.lock.Close()
} // every commit is on the disk

func openData(ctx context.Context, config Config) (d *data, err error) {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; choose another folder with --data", err)
	}
	d = &data{}
	if d.blobs, err = config.Storage.openBlobs(config.Dir); err != nil {
		return nil, err
	}
	d.lock, err = filelock.Try(filepath.Join(config.Dir, "lock"))
	if errors.Is(err, filelock.ErrHeld) {
		return nil, fmt.Errorf("another server is using %s", config.Dir)
	} else if err != nil {
		return nil, err
	}
	path := filepath.Join(config.Dir, Database)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) { // the folder may be older, and open to all
		_ = os.Chmod(config.Dir, 0o700) // which only its owner can do
	}
	if d.db, err = openDatabase(ctx, path, config.Storage.Database); err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	err = pair(ctx, d.db, d.blobs, config.Storage != Storage{})
	if err == nil {
		err = d.unlock(ctx, config)
	}
	if err == nil {
		err = d.admit(ctx, config)
	}
	if err != nil {
		d.close()
	}
	return d, err
}

func openDatabase(ctx context.Context, path, url string) (database.DB, error) {
	_, err := os.Stat(path)
	_, movedErr := os.Stat(path + ".moved")
	switch {
	case url != "" && err == nil:
		return database.DB{}, fmt.Errorf("%s holds this server's data; 'baton migrate' moves it to PostgreSQL", path)
	case url != "":
		return database.OpenPostgres(ctx, url)
	case err != nil && movedErr == nil:
		return database.DB{}, fmt.Errorf("this server's data has moved to PostgreSQL; serve with --database or, to go back, rename %s.moved", path)
	}
	return database.OpenDurable(ctx, path)
}

// writeSecret replaces a file that only its owner may read. It is on the disk when this returns.
func writeSecret(ctx context.Context, dir, name, text string) error {
	_, err := blob.Durable{Disk: blob.Disk(dir)}.Put(ctx, name, strings.NewReader(text))
	return err
}

// unlock opens the vault. A new key is stored only once it is known to lock nothing away.
func (d *data) unlock(ctx context.Context, config Config) (err error) {
	path := cmp.Or(config.KeyFile, filepath.Join(config.Dir, KeyFile))
	d.key, err = secrets.ReadKey(path)
	missing := errors.Is(err, fs.ErrNotExist) && config.KeyFile == ""
	if missing {
		d.key = secrets.NewKey()
	} else if err != nil {
		return err
	}
	d.vault, err = secrets.Open(ctx, d.db, d.key, config.ForgetSecrets)
	switch {
	case errors.Is(err, secrets.ErrWrongKey) && d.db.Shared():
		return fmt.Errorf("every server of a database needs the same key, and %s does not hold it; copy it from the first, or name it with --secret-key-file", path)
	case errors.Is(err, secrets.ErrWrongKey):
		return fmt.Errorf("the stored secrets need the key that they were encrypted with, and %s does not hold it; put it there, or start with --forget-secrets and set them again", path)
	case err == nil && missing:
		return writeSecret(ctx, config.Dir, KeyFile, d.key.Text())
	}
	return err
}

// admit writes the administrator's token at the first start. The file can then be deleted.
func (d *data) admit(ctx context.Context, config Config) error {
	tokens := access.Store{DB: d.db}
	for role, text := range config.Tokens {
		if err := tokens.Adopt(ctx, string(role), role, text); err != nil {
			return err
		}
	}
	first, err := d.db.Change(ctx, `INSERT INTO settings (name, value) VALUES ('admin_token', 'written') ON CONFLICT DO NOTHING`)
	if err != nil || config.Tokens[access.Admin] != "" || !first && !config.ResetAdminToken {
		return err
	}
	text, err := tokens.Replace(ctx, "admin", access.Admin)
	if err == nil {
		err = writeSecret(ctx, config.Dir, AdminToken, text+"\n")
	}
	if err != nil {
		return fmt.Errorf("%w; start again with --reset-admin-token", err)
	}
	config.Log.Info("wrote the administrator's token", "file", filepath.Join(config.Dir, AdminToken))
	return nil
}
