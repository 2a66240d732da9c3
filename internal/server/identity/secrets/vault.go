package secrets

import (
	"baton/internal/storage/database"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
)

// ErrWrongKey means that the database's secrets were sealed with another key.
var ErrWrongKey = errors.New("the stored secrets were encrypted with another key")

// keyCheckSetting names the setting by which a database recognises its key.
const keyCheckSetting = "key_check"

// Vault holds secrets and variables, and seals what other packages must store unreadably. It is safe for concurrent use.
type Vault struct {
	db   database.DB
	aead cipher.AEAD
}

// Eraser removes what another package has stored under an old key.
// It reports whether it removed anything that someone would have to enter again.
type Eraser func(*database.Tx) (lost bool)

// Open checks the key against the database. If the database had another key, all that was sealed with that must go.
// Open then fails with ErrWrongKey and changes nothing, unless nothing would be lost or forget is set.
func Open(ctx context.Context, db database.DB, key Key, forget bool, erasers ...Eraser) (*Vault, error) {
	sealing := key.Derive("sealing")
	block, err := aes.NewCipher(sealing[:])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}

	derived := key.Derive("check")
	check := hex.EncodeToString(derived[:])
	err = db.Write(ctx, func(tx *database.Tx) error {
		stored, err := database.Setting(ctx, tx, keyCheckSetting)
		if err != nil {
			return err
		}
		if stored == check {
			return nil
		}
		tx.SetSetting(keyCheckSetting, check)

		lost := tx.Change(`DELETE FROM secrets`)
		for _, erase := range erasers {
			if erase(tx) {
				lost = true
			}
		}
		// Even with nothing sealed, other servers may be signing with the old key.
		inUse := db.Shared() && stored != ""
		if (lost || inUse) && !forget {
			return ErrWrongKey // This rolls the transaction back.
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &Vault{db: db, aead: aead}, nil
}

// Seal encrypts text. The result opens only under the same label, so it cannot be moved to another row.
func (v *Vault) Seal(label, text string) string {
	return base64.StdEncoding.EncodeToString(v.aead.Seal(nil, nil, []byte(text), []byte(label)))
}

// Unseal is the inverse of Seal.
func (v *Vault) Unseal(label, sealed string) (string, error) {
	raw, err := base64.StdEncoding.DecodeString(sealed)
	if err != nil {
		return "", fmt.Errorf("decrypting %s: %w", label, err)
	}
	text, err := v.aead.Open(nil, nil, raw, []byte(label))
	if err != nil {
		return "", fmt.Errorf("decrypting %s: %w", label, err)
	}
	return string(text), nil
}
