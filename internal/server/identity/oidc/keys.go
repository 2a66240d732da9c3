package oidc

import (
	"baton/internal/storage/database"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"time"
)

const (
	keyLife = 30 * 24 * time.Hour
	// overlap is how long a key is published before it signs, and after it has stopped: clouds cache key sets.
	overlap = 24 * time.Hour
)

// Key is one that the issuer publishes. Its JSON is stable.
type Key struct {
	ID        string        `json:"id"`
	SignsFrom database.Time `json:"signs_from"`
	sealed    string
}

func (k Key) label() string { return "signing key " + k.ID }

func (i Issuer) private(k Key) (*rsa.PrivateKey, error) {
	text, err := i.Vault.Unseal(k.label(), k.sealed)
	if err != nil {
		return nil, err
	}
	return x509.ParsePKCS1PrivateKey([]byte(text))
}

func (i Issuer) stored(ctx context.Context) ([]Key, error) {
	return database.Rows(ctx, i.DB, func(k *Key) []any {
		return []any{&k.ID, &k.SignsFrom, &k.sealed}
	}, `SELECT id, signs_from, key FROM signing_keys ORDER BY signs_from DESC, id`)
}

// Keys lists them, the newest first. The first one is made when it is first needed.
func (i Issuer) Keys(ctx context.Context) ([]Key, error) {
	keys, err := i.stored(ctx)
	if len(keys) > 0 || err != nil {
		return keys, err
	}
	if err := i.add(ctx, time.Time{}, func(tx *database.Tx) bool {
		return !tx.Change(`UPDATE signing_keys SET id = id`)
	}); err != nil {
		return nil, err
	}
	return i.stored(ctx)
}

// add makes a key, unless guard finds that another server has just done so. The zero time is now.
func (i Issuer) add(ctx context.Context, signsFrom time.Time, guard func(*database.Tx) bool) error {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	if signsFrom.IsZero() {
		signsFrom = time.Now()
	}
	k := Key{ID: rand.Text()}
	return i.DB.Write(ctx, func(tx *database.Tx) error {
		if guard(tx) {
			tx.Exec(`INSERT INTO signing_keys (id, key, signs_from) VALUES ($1, $2, $3)`, k.ID, i.Vault.Seal(k.label(), string(x509.MarshalPKCS1PrivateKey(private))), database.At(signsFrom))
		}
		return nil
	})
}

// Replace withdraws every key at once, for when one may have leaked.
func (i Issuer) Replace(ctx context.Context) error {
	return i.add(ctx, time.Time{}, func(tx *database.Tx) bool {
		tx.Exec(`DELETE FROM signing_keys`)
		return true
	})
}

// Rotate announces the successor of a key whose life is nearly over, and withdraws those whose tokens are long gone.
func (i Issuer) Rotate(ctx context.Context, now time.Time) error {
	keys, err := i.stored(ctx)
	if len(keys) == 0 {
		return err
	}
	if newest := keys[0].SignsFrom; now.Sub(newest.Time) > keyLife-overlap {
		return i.add(ctx, now.Add(overlap), func(tx *database.Tx) bool {
			return !tx.Change(`UPDATE signing_keys SET id = id WHERE signs_from > $1`, newest)
		})
	}
	_, err = i.DB.Change(ctx, `DELETE FROM signing_keys WHERE signs_from < (SELECT MAX(signs_from) FROM signing_keys WHERE signs_from < $1)`, database.At(now.Add(-overlap)))
	return err
}
