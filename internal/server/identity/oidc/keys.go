package oidc

import (
	"baton/internal/storage/database"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"time"
)

const (
	keyBits = 2048
	keyLife = 30 * 24 * time.Hour
	// overlap is how long a key is published before it signs, and after it has stopped. Clouds cache key sets.
	overlap = 24 * time.Hour
)

// Key is a signing key that the issuer publishes. Its JSON is stable.
type Key struct {
	ID        string        `json:"id"`
	SignsFrom database.Time `json:"signs_from"`
	sealed    string
}

func (k Key) label() string { return "signing key " + k.ID }

func (k Key) insert(tx *database.Tx) {
	tx.Exec(`INSERT INTO signing_keys (id, key, signs_from) VALUES ($1, $2, $3)`, k.ID, k.sealed, k.SignsFrom)
}

// storedKeys returns the keys in the database, the newest first.
func storedKeys(ctx context.Context, q database.Querier) ([]Key, error) {
	fields := func(k *Key) []any { return []any{&k.ID, &k.SignsFrom, &k.sealed} }
	keys, err := database.Rows(ctx, q, fields, `SELECT id, signs_from, key FROM signing_keys ORDER BY signs_from DESC, id`)
	if err != nil {
		return nil, fmt.Errorf("read the signing keys: %w", err)
	}
	return keys, nil
}

// EraseKeys removes all of the signing keys. It is a secrets.Eraser that loses nothing, since the issuer makes new ones.
func EraseKeys(tx *database.Tx) bool {
	tx.Exec(`DELETE FROM signing_keys`)
	return false
}

func (i *Issuer) newKey(signsFrom time.Time) (Key, error) {
	private, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return Key{}, fmt.Errorf("make a signing key: %w", err)
	}
	k := Key{ID: rand.Text(), SignsFrom: database.At(signsFrom)}
	k.sealed = i.vault.Seal(k.label(), string(x509.MarshalPKCS1PrivateKey(private)))
	return k, nil
}

func (i *Issuer) privateKey(k Key) (*rsa.PrivateKey, error) {
	text, err := i.vault.Unseal(k.label(), k.sealed)
	if err != nil {
		return nil, err
	}
	return x509.ParsePKCS1PrivateKey([]byte(text))
}

// addKeyAfter makes the successor of the newest key, unless another server has just done so.
// The zero Key stands for there being none yet.
func (i *Issuer) addKeyAfter(ctx context.Context, newest Key, signsFrom time.Time) error {
	successor, err := i.newKey(signsFrom)
	if err != nil {
		return err
	}
	return i.db.Write(ctx, func(tx *database.Tx) error {
		keys, err := storedKeys(ctx, tx)
		if err != nil {
			return err
		}
		if len(keys) == 0 || !keys[0].SignsFrom.After(newest.SignsFrom.Time) {
			successor.insert(tx)
		}
		return nil
	})
}

// Keys lists the signing keys, the newest first. The first key is made when it is first needed.
func (i *Issuer) Keys(ctx context.Context) ([]Key, error) {
	keys, err := storedKeys(ctx, i.db)
	if err != nil {
		return nil, err
	}
	if len(keys) > 0 {
		return keys, nil
	}
	if err := i.addKeyAfter(ctx, Key{}, time.Now()); err != nil {
		return nil, err
	}
	return storedKeys(ctx, i.db)
}

// Replace withdraws every key at once and makes a new one, for when a key may have leaked.
func (i *Issuer) Replace(ctx context.Context) error {
	key, err := i.newKey(time.Now())
	if err != nil {
		return err
	}
	return i.db.Write(ctx, func(tx *database.Tx) error {
		EraseKeys(tx)
		key.insert(tx)
		return nil
	})
}

// Rotate publishes the successor of a key whose life is nearly over, and withdraws the keys whose tokens are long gone.
func (i *Issuer) Rotate(ctx context.Context, now time.Time) error {
	keys, err := storedKeys(ctx, i.db)
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		return nil
	}
	if now.Sub(keys[0].SignsFrom.Time) > keyLife-overlap {
		return i.addKeyAfter(ctx, keys[0], now.Add(overlap))
	}
	_, err = i.db.Change(ctx, `
		DELETE FROM signing_keys
		WHERE signs_from < (SELECT MAX(signs_from) FROM signing_keys WHERE signs_from < $1)`, database.At(now.Add(-overlap)))
	return err
}
