package jobtoken_test

import (
	"baton/internal/storage/jobtoken"
	"baton/internal/testenv/expect"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func get(t *testing.T, url string) *http.Request {
	return httptest.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
}

func accepts(t *testing.T, authority *jobtoken.Authority, token string) bool {
	request := get(t, "/")
	request.Header.Set("Authorization", "Bearer "+token)
	_, ok := authority.Authenticate(request)
	return ok
}

func TestATokenHoldsOnlyAtItsAuthorityAndUntilItIsRevoked(t *testing.T) {
	authority := jobtoken.New()
	job := jobtoken.Job{JobKey: "one"}
	token, err := authority.Issue(job)
	expect.NoError(t, err)
	upload := get(t, authority.SignURL(get(t, "/"), job, jobtoken.Upload, "/blobs/1"))

	expect.Equal(t, true, accepts(t, authority, token))
	expect.Equal(t, true, authority.Signed(upload, jobtoken.Upload))
	running := func(string) bool { return true }
	expect.Equal(t, false, accepts(t, jobtoken.Lasting([32]byte{1}, [32]byte{2}, running), token))

	authority.Revoke("one")
	expect.Equal(t, false, accepts(t, authority, token))
	expect.Equal(t, false, authority.Signed(upload, jobtoken.Upload))
}

func TestALastingTokenSurvivesARestartButNotItsJob(t *testing.T) {
	running := true
	start := func() *jobtoken.Authority {
		return jobtoken.Lasting([32]byte{1}, [32]byte{2}, func(string) bool { return running })
	}
	token, err := start().Issue(jobtoken.Job{JobKey: "one"})
	expect.NoError(t, err)

	expect.Equal(t, true, accepts(t, start(), token))
	running = false
	expect.Equal(t, false, accepts(t, start(), token))
}

func TestASignedDownloadIsForOnePathOneRightAndOneMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority := jobtoken.New()
		url := authority.SignDownload(get(t, "/"), "/blobs/1")
		expect.Equal(t, false, authority.Signed(get(t, url), jobtoken.Upload))
		expect.Equal(t, false, authority.Signed(get(t, strings.Replace(url, "/blobs/1", "/blobs/2", 1)), jobtoken.Download))

		time.Sleep(time.Minute - time.Second)
		expect.Equal(t, true, authority.Signed(get(t, url), jobtoken.Download))
		time.Sleep(time.Second)
		expect.Equal(t, false, authority.Signed(get(t, url), jobtoken.Download))
	})
}
