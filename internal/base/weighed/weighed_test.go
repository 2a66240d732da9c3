package weighed_test

import (
	"baton/internal/base/weighed"
	"baton/internal/testenv/expect"
	"testing"
)

func TestTheLeastRecentlyUsedGoesButNeverTheNewest(t *testing.T) {
	cache := weighed.New[string](10, func(weight int64) int64 { return weight })
	has := func(key string) bool {
		_, found := cache.Get(key)
		return found
	}
	cache.Put("a", 4)
	cache.Put("b", 4)
	cache.Put("a", 5)
	cache.Put("c", 5)
	expect.Equal(t, []bool{true, false, true}, []bool{has("a"), has("b"), has("c")})

	cache.Put("huge", 100)
	expect.Equal(t, []bool{false, false, true}, []bool{has("a"), has("c"), has("huge")})
}
