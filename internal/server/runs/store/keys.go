package store

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
)

// The artifact and cache services know runs and tries by keys, which are stored with what the jobs upload.

// RunKey returns the key of a run.
func RunKey(id int64) string { return fmt.Sprint("run-", id) }

// RunOfKey is the inverse of RunKey.
func RunOfKey(key string) int64 { return lastNumber(key) }

// Lineage returns how the keys of all the tries of a leg start.
func Lineage(leg string) string { return fmt.Sprintf("%.8x-", sha256.Sum256([]byte(leg))) }

// JobKey returns the key of one try of a leg.
func JobKey(leg string, lease int64) string { return fmt.Sprint(Lineage(leg), lease) }

// LeaseOfKey returns the id of the lease in a JobKey.
func LeaseOfKey(key string) int64 { return lastNumber(key) }

// lastNumber returns the number after a key's last dash, or 0, which no row has for its id.
func lastNumber(key string) int64 {
	number, _ := strconv.ParseInt(key[strings.LastIndex(key, "-")+1:], 10, 64)
	return number
}
