package jobservice_test

import (
	"baton/internal/job"
	"baton/internal/local/jobservice"
	"baton/internal/storage/toolkit"
	"baton/internal/workflow/expr"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

type bed struct {
	*testing.T
	*jobservice.Services
	jobs int
}

func newBed(t *testing.T) *bed {
	byName := func(_, name string) string { return name }
	b := &bed{
		T: t,
		Services: jobservice.New(jobservice.Config{
			Home:       t.TempDir(),
			Retention:  time.Hour,
			CacheQuota: 10,
			StorageKey: byName,
		}),
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

// client speaks for one job.
type client struct {
	*testing.T
	job.Grant
	runKey string
}

func (b *bed) job(repository, runID, event, ref string, modes ...string) *client {
	b.jobs++
	github, _ := expr.ParseJSON(fmt.Sprintf(`{"repository":%q,"run_id":%q,"event_name":%q,"ref":"refs/%s","event":{"repository":{"default_branch":"main"}}}`, repository, runID, event, ref))
	grant, err := b.Grant(&job.Spec{ID: b.jobs, Contexts: expr.NewObject().Set("github", github), CacheModes: modes})
	if err != nil {
		b.Fatal(err)
	}
	return &client{b.T, grant, claim(b.T, grant.Token, "run_key")}
}

func (c *client) send(want int, method, url, body string, header ...string) string {
	c.Helper()
	if strings.HasPrefix(url, "/") {
		url, header = "http://"+c.Address+url, append(header, "Authorization", "Bearer "+c.Token)
	}
	request, err := http.NewRequestWithContext(c.Context(), method, url, strings.NewReader(body))
	if err != nil {
		c.Fatal(err)
	}
	for ; len(header) > 0; header = header[2:] {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	if response.StatusCode != want {
		c.Fatalf("%s %s: %d, want %d: %s", method, url, response.StatusCode, want, answer)
	}
	return string(answer)
}

// call makes a Twirp call, and returns one member of the answer.
func (c *client) call(want int, method, members, member string) string {
	c.Helper()
	answer, _ := expr.ParseJSON(c.send(want, "POST", toolkit.TwirpPrefix+method, fmt.Sprintf(`{"workflow_run_backend_id":%q,%s}`, c.runKey, members)))
	return answer.At(member).String()
}

func (c *client) save(key, content string) {
	c.Helper()
	c.send(201, "PUT", c.call(200, "CacheService/CreateCacheEntry", `"version":"v","key":"`+key+`"`, "signed_upload_url"), content)
	c.call(200, "CacheService/FinalizeCacheEntryUpload", fmt.Sprintf(`"version":"v","key":%q,"size_bytes":"%d"`, key, len(content)), "")
	time.Sleep(2 * time.Millisecond) // entries are ordered by the millisecond
}

func (c *client) finds(want, key string, restoreKeys ...string) {
	c.Helper()
	members := fmt.Sprintf(`"version":"v","key":%q,"restore_keys":%s`, key, strings.ReplaceAll(fmt.Sprintf("%q", restoreKeys), " ", ","))
	if got := c.call(200, "CacheService/GetCacheEntryDownloadURL", members, "matched_key"); got != want {
		c.Errorf("%s %q finds %q, want %q", key, restoreKeys, got, want)
	}
	time.Sleep(2 * time.Millisecond)
}

func TestATokenReachesOnlyItsOwnRunsArtifacts(t *testing.T) {
	b := newBed(t)
	owner := b.job("acme/secret", "1", "push", "heads/main")
	stranger := b.job("other/repo", "2", "push", "heads/main")
	const name = `"name":"model"`
	upload := owner.call(200, "ArtifactService/CreateArtifact", name, "signed_upload_url")
	owner.send(201, "PUT", upload, "weights")
	owner.call(400, "ArtifactService/FinalizeArtifact", name+`,"size":"6"`, "")
	owner.call(400, "ArtifactService/FinalizeArtifact", name+`,"size":"7","hash":"sha256:00"`, "")
	id := owner.call(200, "ArtifactService/FinalizeArtifact", name+`,"size":"7"`, "artifact_id")
	download := owner.call(200, "ArtifactService/GetSignedArtifactURL", name, "signed_url")
	if got := owner.send(206, "GET", download, "", "Range", "bytes=1-3"); got != "eig" {
		t.Errorf("got %q", got)
	}
	owner.send(409, "PUT", upload, "changed")
	owner.send(403, "PUT", download, "changed")
	owner.send(403, "GET", upload, "")

	if got := stranger.call(200, "ArtifactService/ListArtifacts", `"id_filter":"`+id+`"`, "artifacts"); got != "" {
		t.Error("another repository's artifact is listed")
	}
	stranger.call(404, "ArtifactService/GetSignedArtifactURL", name, "")
	own := stranger.call(200, "ArtifactService/CreateArtifact", name, "signed_upload_url")
	stranger.send(403, "PUT", strings.Replace(own, "/2?", "/"+id+"?", 1), "changed")
	stranger.send(403, "GET", "/blobs/artifacts/"+id, "")
	stranger.runKey = owner.runKey
	for _, method := range []string{"CreateArtifact", "FinalizeArtifact", "ListArtifacts", "GetSignedArtifactURL", "DeleteArtifact"} {
		stranger.call(403, "ArtifactService/"+method, name, "")
	}
}

func TestEveryRouteNeedsTheTokenOfARunningJob(t *testing.T) {
	b := newBed(t)
	ended := b.job("a/b", "1", "push", "heads/main")
	foreign := newBed(t).job("a/b", "1", "push", "heads/main")
	upload := ended.call(200, "ArtifactService/CreateArtifact", `"name":"unfinished"`, "signed_upload_url")
	ended.send(201, "PUT", upload, "data")
	if err := ended.Revoke(); err != nil {
		t.Fatal(err)
	}
	ended.send(403, "PUT", upload, "data")
	if left, _ := os.ReadDir(filepath.Join(b.Home, "blobs", "artifacts")); len(left) > 0 {
		t.Errorf("an unfinished upload is left: %v", left)
	}
	for _, ended.Token = range []string{ended.Token, foreign.Token, ""} {
		for method := range strings.FieldsSeq(`ArtifactService/CreateArtifact ArtifactService/FinalizeArtifact ArtifactService/ListArtifacts
			ArtifactService/GetSignedArtifactURL ArtifactService/DeleteArtifact
			CacheService/CreateCacheEntry CacheService/FinalizeCacheEntryUpload CacheService/GetCacheEntryDownloadURL`) {
			ended.call(401, method, `"name":"x"`, "")
		}
		for _, route := range [][2]string{{"GET", "cache"}, {"GET", "caches"}, {"POST", "caches"}, {"PATCH", "caches/1"}, {"POST", "caches/1"}} {
			ended.send(401, route[0], "/_apis/artifactcache/"+route[1], "{}")
		}
	}
}

func TestBadRequestsAreNamed(t *testing.T) {
	b := newBed(t)
	c := b.job("a/b", "1", "push", "heads/main")
	other := b.job("a/b", "2", "pull_request", "pull/1/merge")
	c.call(400, "ArtifactService/CreateArtifact", `"name":"../x"`, "")
	c.call(400, "ArtifactService/CreateArtifact", `oops`, "")
	c.call(413, "ArtifactService/CreateArtifact", `"name":"`+strings.Repeat("x", 1<<20)+`"`, "")
	c.send(400, "PUT", c.call(200, "ArtifactService/CreateArtifact", `"name":"x"`, "signed_upload_url")+"&comp=blocklist", "<BlockList><Latest>YQ==</Latest></BlockList>")

	const caches = "/_apis/artifactcache/caches"
	c.send(400, "POST", caches, `{"key":"a,b","version":"v"}`)
	c.send(400, "POST", caches, `{"key":"k","version":"v","cacheSize":11}`)
	c.send(200, "POST", caches, `{"key":"k","version":"v"}`)
	other.send(404, "PATCH", caches+"/2", "ab", "Content-Range", "bytes 0-1/*")
	c.send(204, "PATCH", caches+"/2", "cd", "Content-Range", "bytes 2-3/*")
	c.send(400, "POST", caches+"/2", `{"size":2}`)
}

func TestCacheMatchingAndEviction(t *testing.T) {
	b := newBed(t)
	main := b.job("a/b", "1", "push", "heads/main")
	branch := b.job("a/b", "2", "push", "heads/dev")
	main.save("pip", "11")
	main.save("pip-old", "22")
	main.save("pip-new", "33")
	main.finds("pip", "pip")
	main.finds("pip-new", "pip-")
	main.finds("", "p_p", "PIP", "%")
	branch.finds("pip-old", "none", "pip-o", "pip")
	branch.save("pip-dev", "44")
	branch.finds("pip-dev", "pip-old", "pip-")
	main.finds("", "pip-dev")

	main.save("large", "5555") // over the quota: the least recently used goes
	main.finds("pip-new", "pip-new")
	if got := main.call(200, "CacheService/GetCacheEntryDownloadURL", `"version":"v","key":"pip"`, "matched_key"); got != "pip-new" {
		t.Errorf("the least recently used entry is still there: %s", got)
	}
}

func TestCacheModesAreEnforced(t *testing.T) {
	b := newBed(t)
	for i, c := range []struct {
		event, ref string
		modes      []string
		want       string
	}{
		{"push", "heads/main", []string{""}, "write"},
		{"pull_request", "pull/1/merge", nil, "write"},
		{"issue_comment", "heads/main", nil, "read"},
		{"pull_request_target", "heads/release", nil, "read"},
		{"workflow_run", "heads/main", []string{"write-only"}, "write-only"},
		{"push", "heads/main", []string{"read", "", "write"}, "read"},
		{"push", "heads/main", []string{"write-only", "read"}, "none"},
	} {
		job := b.job("a/b", "1", c.event, c.ref, c.modes...)
		if job.CacheMode != c.want {
			t.Errorf("%+v: mode %s", c, job.CacheMode)
		}
		members := fmt.Sprintf(`"version":"v","key":"k%d"`, i)
		if denied := strings.HasPrefix(job.call(200, "CacheService/CreateCacheEntry", members, "message"), "cache write denied:"); denied == strings.HasPrefix(c.want, "write") {
			t.Errorf("%+v: write denied: %t", c, denied)
		}
		job.call(map[string]int{
			"read":       200,
			"write":      200,
			"write-only": 403,
			"none":       403,
		}[c.want], "CacheService/GetCacheEntryDownloadURL", members, "")
	}
}

func TestExpiredArtifactsGo(t *testing.T) {
	b := newBed(t)
	c := b.job("a/b", "1", "push", "heads/main")
	c.send(201, "PUT", c.call(200, "ArtifactService/CreateArtifact", `"name":"x","expires_at":"2999-01-01T00:00:00Z"`, "signed_upload_url"), "")
	c.call(200, "ArtifactService/FinalizeArtifact", `"name":"x"`, "")
	storage, err := jobservice.OpenStorage(t.Context(), b.Home)
	if err != nil {
		t.Fatal(err)
	}
	defer storage.Close()
	for _, step := range []struct {
		after time.Duration
		left  int
	}{{b.Retention / 2, 1}, {b.Retention, 0}} {
		err := storage.Artifacts.Sweep(t.Context(), time.Now().Add(step.after))
		listed, _ := storage.Artifacts.List(t.Context(), "a/b")
		if blobs, _ := os.ReadDir(filepath.Join(b.Home, "blobs", "artifacts")); err != nil || len(listed) != step.left || len(blobs) != step.left {
			t.Errorf("after %v: %v, %v, %v", step.after, listed, blobs, err)
		}
	}
}

// claim reads a token as GitHub's clients do, without verifying it.
func claim(t *testing.T, token, name string) string {
	t.Helper()
	payload, decodeErr := base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1])
	claims, err := expr.ParseJSON(string(payload))
	if err != nil || decodeErr != nil {
		t.Fatal(decodeErr, err)
	}
	return claims.At(name).String()
}
