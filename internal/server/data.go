package server

import (
	"baton/internal/access"
	"baton/internal/blob"
	"baton/internal/filelock"
	"baton/internal/store"
	"baton/internal/vault"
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
	db    store.DB
	blobs blob.Store
	key   vault.Key
	vault *vault.Vault
}

func (d *data) close() { _, _ = d.db.Close(), d.lock.Close() } // every commit is on the disk

func openData(ctx context.Context, config Config) (d *data, err error) {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; choose another folder with --data", err)
	}
	d = &data{blobs: blob.Durable{Disk: blob.Disk(filepath.Join(config.Dir, Blobs))}}
	if d.lock, err = filelock.Try(filepath.Join(config.Dir, "lock")); errors.Is(err, filelock.ErrHeld) {
		return nil, fmt.Errorf("another server is using %s", config.Dir)
	} else if err != nil {
		return nil, err
	}
	path := filepath.Join(config.Dir, Database)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) { // the folder may be older, and open to all
		_ = os.Chmod(config.Dir, 0o700) // which only its owner can do
	}
	if d.db, err = store.OpenDurable(ctx, path); err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	if err = d.unlock(ctx, config); err == nil {
		err = d.admit(ctx, config)
	}
	if err != nil {
		d.close()
	}
	return d, err
}

// writeSecret replaces a file that only its owner may read. It is on the disk when this returns.
func writeSecret(ctx context.Context, dir, name, text string) error {
	_, err := blob.Durable{Disk: blob.Disk(dir)}.Put(ctx, name, strings.NewReader(text))
	return err
}

// unlock opens the vault. A new key is stored only once it is known to lock nothing away.
func (d *data) unlock(ctx context.Context, config Config) (err error) {
	path := cmp.Or(config.KeyFile, filepath.Join(config.Dir, KeyFile))
	d.key, err = vault.ReadKey(path)
	missing := errors.Is(err, fs.ErrNotExist) && config.KeyFile == ""
	if missing {
		d.key = vault.NewKey()
	} else if err != nil {
		return err
	}
	switch d.vault, err = vault.Open(ctx, d.db, d.key, config.ForgetSecrets); {
	case errors.Is(err, vault.ErrWrongKey):
		return fmt.Errorf("the stored secrets need the key that they were encrypted with, and %s does not hold it; put it there, or start with --forget-secrets and set them again", path)
	case err == nil && missing:
		return writeSecret(ctx, config.Dir, KeyFile, d.key.Text())
	}
	return err
}

// admit writes the administrator's token at the first start. The file can then be deleted.
func (d *data) admit(ctx context.Context, config Config) error {
	if written, err := store.Value[bool](ctx, d.db, `SELECT TRUE FROM settings WHERE name = 'admin_token'`); err != nil || written && !config.ResetAdminToken {
		return err
	}
	text, err := access.Store{DB: d.db}.Replace(ctx, "admin", access.Admin)
	if err == nil {
		err = writeSecret(ctx, config.Dir, AdminToken, text+"\n")
	}
	if err == nil {
		_, err = d.db.Change(ctx, `INSERT INTO settings (name, value) VALUES ('admin_token', 'written') ON CONFLICT DO NOTHING`)
		config.Log.Info("wrote the administrator's token", "file", filepath.Join(config.Dir, AdminToken))
	}
	return err
}
