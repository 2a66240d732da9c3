package secrets

import (
	"baton/internal/base/textfile"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// Key is a server's one secret, from which a key for each purpose is derived.
type Key [32]byte

// NewKey returns a random key.
func NewKey() Key {
	var key Key
	_, _ = rand.Read(key[:]) // It never fails.
	return key
}

// ReadKey reads a file that holds a key's Text.
func ReadKey(path string) (Key, error) {
	const maxFile = 1 << 20
	text, err := textfile.Read(path, maxFile)
	if err != nil {
		return Key{}, err
	}
	raw, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(raw) != len(Key{}) {
		return Key{}, fmt.Errorf("%s holds no key; expected 64 hexadecimal digits, as from 'openssl rand -hex 32'", path)
	}
	return Key(raw), nil
}

// Text returns the key as its file holds it.
func (k Key) Text() string { return hex.EncodeToString(k[:]) + "\n" }

// Derive returns the key for one purpose.
func (k Key) Derive(purpose string) [32]byte {
	mac := hmac.New(sha256.New, k[:])
	mac.Write([]byte(purpose))
	return [32]byte(mac.Sum(nil))
}
