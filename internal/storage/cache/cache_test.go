//go:build unix

package cache

import (
	"baton/internal/storage/blob"
	"baton/internal/storage/jobtoken"
	"baton/internal/storage/toolkit"
	"baton/internal/testenv/databasetest"
	"baton/internal/testenv/expect"
	"baton/internal/workflow/expr"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAJobsAccessFollowsItsEventAndEveryCacheMode(t *testing.T) {
	const main, topic, target = "refs/heads/main", "refs/heads/topic", "refs/pull/3/target"
	accessOf := func(event, ref string, modes ...string) Access {
		const payload = `{"repository": {"default_branch": "main"}, "pull_request": {"number": 3}}`
		github, err := expr.ParseJSON(fmt.Sprintf(`{"event_name": %q, "ref": %q, "event": %s}`, event, ref, payload))
		expect.NoError(t, err)
		return AccessOf(github, modes)
	}

	expect.Equal(t, Access{Mode: "write", Reads: []string{main}, Write: main}, accessOf("push", main, ""))
	expect.Equal(t, Access{Mode: "write", Reads: []string{topic, main}, Write: topic}, accessOf("create", topic))
	expect.Equal(t, Access{Mode: "read", Reads: []string{main}}, accessOf("issue_comment", main))
	expect.Equal(t, Access{Mode: "write-only", Write: main}, accessOf("issue_comment", main, "", "write-only"))
	expect.Equal(t, Access{Mode: "read", Reads: []string{target, main}}, accessOf("pull_request_target", main))
	expect.Equal(t, target, accessOf("pull_request_target", main, "write").Write)

	// A called workflow can narrow what its caller allows, but not widen it.
	expect.Equal(t, Access{Mode: "read", Reads: []string{main}}, accessOf("push", main, "read", "write"))
	expect.Equal(t, Access{Mode: "none"}, accessOf("push", main, "read", "write-only"))
}

func newService(t *testing.T, quota int64) Service {
	return Service{Store: Store{DB: databasetest.Open(t), Blobs: blob.Disk(t.TempDir())}, Authority: jobtoken.New(), Quota: quota}
}

// callOf returns the call of a job that writes the first of some scopes, and reads them all.
func callOf(t *testing.T, scopes ...string) toolkit.Call {
	return toolkit.Call{
		Request: httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil),
		Job:     jobtoken.Job{Repository: "a/b", JobKey: rand.Text(), CacheReads: scopes, CacheWrite: scopes[0]},
	}
}

// save stores an entry of ten bytes, a second after whatever came before.
func save(t *testing.T, s Service, scope, key string) {
	t.Helper()
	time.Sleep(time.Second)
	call := callOf(t, scope)
	id, err := s.reserve(call, key, "v", 0)
	expect.NoError(t, err)
	size, err := s.Store.content(id).PutPart(t.Context(), "whole", strings.NewReader("0123456789"))
	expect.NoError(t, err)
	expect.NoError(t, s.Store.content(id).Assemble(t.Context(), []string{"whole"}))
	_, err = s.commitV2(call, requestV2{Key: key, Version: "v", Size: toolkit.Int64(size)})
	expect.NoError(t, err)
}

// restore returns the scope and the key of the entry that a job gets, or "".
func restore(t *testing.T, s Service, call toolkit.Call, keys ...string) string {
	t.Helper()
	time.Sleep(time.Second)
	e, err := s.lookUp(call, keys, "v")
	expect.NoError(t, err)
	if e == nil {
		return ""
	}
	return e.Scope + " " + e.Key
}

func TestTheNearestScopeThenTheFirstKeyThenTheNewestEntryIsRestored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, DefaultQuota)
		save(t, s, "main", "go")
		save(t, s, "main", "go-1")
		save(t, s, "main", "go-2")
		save(t, s, "topic", "npm-1")

		expect.Equal(t, "main go", restore(t, s, callOf(t, "main"), "go"))
		expect.Equal(t, "main go-2", restore(t, s, callOf(t, "main"), "pip-", "go-", "go"))
		expect.Equal(t, "topic npm-1", restore(t, s, callOf(t, "topic", "main"), "go-1", "npm-"))
		expect.Equal(t, "", restore(t, s, callOf(t, "main"), "npm-"))

		_, err := s.reserve(callOf(t, "main"), "go", "v", 0)
		expect.Equal(t, errTaken().Error(), fmt.Sprint(err))
	})
}

func TestTheEntryThatWasUsedLongestAgoMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, 25)
		save(t, s, "main", "a")
		save(t, s, "main", "b")
		restore(t, s, callOf(t, "main"), "a")
		save(t, s, "main", "c")

		expect.Equal(t, "", restore(t, s, callOf(t, "main"), "b"))
		expect.Equal(t, "main a", restore(t, s, callOf(t, "main"), "a"))
		expect.Equal(t, "main c", restore(t, s, callOf(t, "main"), "c"))
	})
}
