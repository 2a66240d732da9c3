package secrets

import (
	"baton/internal/base/textfile"
	"baton/internal/storage/database"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// Key is a server's one secret, from which a key for each purpose is derived.
type Key [32]byte

// NewKey returns a random key.
func NewKey() (key Key) {
	_, _ = rand.Read(key[:]) // it never fails
	return key
}

// ReadKey reads a file that holds Text.
func ReadKey(path string) (key Key, err error) {
	text, err := textfile.Read(path, 1<<20)
	if err != nil {
		return key, err
	}
	raw, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(raw) != len(key) {
		return key, fmt.Errorf("%s holds no key; expected 64 hexadecimal digits, as from 'openssl rand -hex 32'", path)
	}
	return Key(raw), nil
}

// Text is the key as its file holds it.
func (k Key) Text() string { return hex.EncodeToString(k[:]) + "\n" }

// Derive returns the key for one purpose.
func (k Key) Derive(purpose string) [32]byte {
	mac := hmac.New(sha256.New, k[:])
	mac.Write([]byte(purpose))
	return [32]byte(mac.Sum(nil))
}

// ErrWrongKey means that the database's secrets were sealed with another key.
var ErrWrongKey = errors.New("the stored secrets were encrypted with another key")

// Vault holds secrets and variables.
type Vault struct {
	db   database.DB
	aead cipher.AEAD
}

// Open checks the key against the database. If it is another, forget removes what the old one sealed.
func Open(ctx context.Context, db database.DB, key Key, forget bool) (*Vault, error) {
	sealing := key.Derive("sealing")
	check := key.Derive("check")
	block, err := aes.NewCipher(sealing[:])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	return &Vault{db, aead}, db.Write(ctx, func(tx *database.Tx) error {
		// Other servers may be using the old key, also to sign.
		inUse := db.Shared() && tx.Change(`UPDATE settings SET value = value WHERE name = 'key_check'`)
		if !tx.Change(`INSERT INTO settings (name, value) VALUES ('key_check', $1) ON CONFLICT (name) DO UPDATE SET value = $1 WHERE settings.value <> $1`, hex.EncodeToString(check[:])) {
			return nil
		}
		secrets := tx.Change(`DELETE FROM secrets`)
		credentials := tx.Change(`UPDATE repositories SET credentials = '' WHERE credentials <> ''`)
		forges := tx.Change(`UPDATE forges SET credentials = '' WHERE credentials <> ''`)
		tx.Exec(`DELETE FROM signing_keys`) // others are made
		tx.Exec(`DELETE FROM job_tokens`)
		if (secrets || credentials || forges || inUse) && !forget {
			return ErrWrongKey // which rolls all of this back
		}
		return nil
	})
}

// Seal encrypts text. It opens only under the same label, so it cannot be moved to another row.
func (v *Vault) Seal(label, text string) string {
	return base64.StdEncoding.EncodeToString(v.aead.Seal(nil, nil, []byte(text), []byte(label)))
}

// Unseal is the inverse of Seal.
func (v *Vault) Unseal(label, sealed string) (string, error) {
	raw, err := base64.StdEncoding.DecodeString(sealed)
	if err == nil {
		raw, err = v.aead.Open(nil, nil, raw, []byte(label))
	}
	if err != nil {
		return "", fmt.Errorf("decrypting %s: %w", label, err)
	}
	return string(raw), nil
}
