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
	"slices"
	"strings"
	"testing"
	"time"
)

const retention = time.Hour

// bed is the services of one run.
type bed struct {
	t        *testing.T
	home     string
	services *jobservice.Services
	jobs     int
}

func newBed(t *testing.T) *bed { return newBedIn(t, t.TempDir()) }

func newBedIn(t *testing.T, home string) *bed {
	services := jobservice.New(jobservice.Config{
		Home:       home,
		Retention:  retention,
		CacheQuota: 10,
		StorageKey: func(_, name string) string { return name },
	})
	t.Cleanup(func() {
		if err := services.Close(); err != nil {
			t.Error(err)
		}
	})
	return &bed{t: t, home: home, services: services}
}

// client speaks for one job.
type client struct {
	t      *testing.T
	grant  job.Grant
	runKey string
}

func (b *bed) job(repository, runID, event, ref string, modes ...string) *client {
	b.jobs++
	payload, err := expr.ParseJSON(`{"repository":{"default_branch":"main"}}`)
	if err != nil {
		b.t.Fatal(err)
	}
	github := expr.ObjectOf(map[string]string{
		"repository": repository,
		"run_id":     runID,
		"event_name": event,
		"ref":        "refs/" + ref,
	}).Set("event", payload)

	contexts := expr.NewObject().Set("github", github.Value())
	grant, err := b.services.Grant(&job.Spec{ID: b.jobs, Contexts: contexts, CacheModes: modes})
	if err != nil {
		b.t.Fatal(err)
	}
	return &client{t: b.t, grant: grant, runKey: claim(b.t, grant.Token, "run_key")}
}

// send makes a request that must get a status. A URL that is only a path gets the job's token.
func (c *client) send(want int, method, url, body string, header ...string) string {
	c.t.Helper()
	if strings.HasPrefix(url, "/") {
		url = "http://" + c.grant.Address + url
		header = append(header, "Authorization", "Bearer "+c.grant.Token)
	}
	request, err := http.NewRequestWithContext(c.t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	for ; len(header) > 0; header = header[2:] {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	if response.StatusCode != want {
		c.t.Fatalf("%s %s: %d, want %d: %s", method, url, response.StatusCode, want, answer)
	}
	return string(answer)
}

// call makes a Twirp call, and returns one member of the answer.
func (c *client) call(want int, method, members, member string) string {
	c.t.Helper()
	body := fmt.Sprintf(`{"workflow_run_backend_id":%q,%s}`, c.runKey, members)
	answer, _ := expr.ParseJSON(c.send(want, "POST", toolkit.TwirpPrefix+method, body))
	return answer.At(member).String()
}

func (c *client) save(key, content string) {
	c.t.Helper()
	entry := fmt.Sprintf(`"version":"v","key":%q`, key)
	c.send(201, "PUT", c.call(200, "CacheService/CreateCacheEntry", entry, "signed_upload_url"), content)
	c.call(200, "CacheService/FinalizeCacheEntryUpload", fmt.Sprintf(`%s,"size_bytes":"%d"`, entry, len(content)), "")
	time.Sleep(2 * time.Millisecond) // Entries are ordered by the millisecond.
}

func (c *client) finds(want, key string, restoreKeys ...string) {
	c.t.Helper()
	list := strings.ReplaceAll(fmt.Sprintf("%q", restoreKeys), " ", ",")
	members := fmt.Sprintf(`"version":"v","key":%q,"restore_keys":%s`, key, list)
	if got := c.call(200, "CacheService/GetCacheEntryDownloadURL", members, "matched_key"); got != want {
		c.t.Errorf("%s %q finds %q, want %q", key, restoreKeys, got, want)
	}
	time.Sleep(2 * time.Millisecond)
}

var (
	artifactMethods = []string{
		"ArtifactService/CreateArtifact",
		"ArtifactService/FinalizeArtifact",
		"ArtifactService/ListArtifacts",
		"ArtifactService/GetSignedArtifactURL",
		"ArtifactService/DeleteArtifact",
	}
	cacheMethods = []string{
		"CacheService/CreateCacheEntry",
		"CacheService/FinalizeCacheEntryUpload",
		"CacheService/GetCacheEntryDownloadURL",
	}
)

func TestARunIsToldOnlyOfItsOwnUploads(t *testing.T) {
	earlier := newBed(t)
	later := newBedIn(t, earlier.home)
	if uploaded, err := later.services.Uploaded(t.Context(), "a/b"); err != nil || len(uploaded) > 0 {
		t.Fatalf("before any upload: %v, %v", uploaded, err)
	}
	if left, _ := os.ReadDir(later.home); len(left) > 0 {
		t.Fatalf("a run without artifacts has made %v", left)
	}

	for name, b := range map[string]*bed{"old": earlier, "new": later} {
		c := b.job("a/b", "1", "push", "heads/main")
		c.send(201, "PUT", c.call(200, "ArtifactService/CreateArtifact", `"name":"`+name+`"`, "signed_upload_url"), "")
		c.call(200, "ArtifactService/FinalizeArtifact", `"name":"`+name+`"`, "")
	}
	uploaded, err := later.services.Uploaded(t.Context(), "a/b")
	if err != nil || len(uploaded) != 1 || uploaded[0].Name != "new" {
		t.Errorf("got %v, %v", uploaded, err)
	}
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
	for _, method := range artifactMethods {
		stranger.call(403, method, name, "")
	}
}

func TestEveryRouteNeedsTheTokenOfARunningJob(t *testing.T) {
	b := newBed(t)
	ended := b.job("a/b", "1", "push", "heads/main")
	foreign := newBed(t).job("a/b", "1", "push", "heads/main")
	upload := ended.call(200, "ArtifactService/CreateArtifact", `"name":"unfinished"`, "signed_upload_url")
	ended.send(201, "PUT", upload, "data")
	if err := ended.grant.Revoke(); err != nil {
		t.Fatal(err)
	}
	ended.send(403, "PUT", upload, "data")
	if left, _ := os.ReadDir(filepath.Join(b.home, "blobs", "artifacts")); len(left) > 0 {
		t.Errorf("an unfinished upload is left: %v", left)
	}
	for _, token := range []string{ended.grant.Token, foreign.grant.Token, ""} {
		ended.grant.Token = token
		for _, method := range slices.Concat(artifactMethods, cacheMethods) {
			ended.call(401, method, `"name":"x"`, "")
		}
		for _, route := range []string{"GET cache", "GET caches", "POST caches", "PATCH caches/1", "POST caches/1"} {
			method, path, _ := strings.Cut(route, " ")
			ended.send(401, method, "/_apis/artifactcache/"+path, "{}")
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
	upload := c.call(200, "ArtifactService/CreateArtifact", `"name":"x"`, "signed_upload_url")
	c.send(400, "PUT", upload+"&comp=blocklist", "<BlockList><Latest>YQ==</Latest></BlockList>")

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

	main.save("large", "5555") // This is over the quota, so the least recently used entry goes.
	main.finds("pip-new", "pip-new")
	got := main.call(200, "CacheService/GetCacheEntryDownloadURL", `"version":"v","key":"pip"`, "matched_key")
	if got != "pip-new" {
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
		if job.grant.CacheMode != c.want {
			t.Errorf("%+v: mode %s", c, job.grant.CacheMode)
		}
		members := fmt.Sprintf(`"version":"v","key":"k%d"`, i)
		message := job.call(200, "CacheService/CreateCacheEntry", members, "message")
		if denied := strings.HasPrefix(message, "cache write denied:"); denied == strings.HasPrefix(c.want, "write") {
			t.Errorf("%+v: write denied: %t", c, denied)
		}
		readStatus := http.StatusForbidden
		if c.want == "read" || c.want == "write" {
			readStatus = http.StatusOK
		}
		job.call(readStatus, "CacheService/GetCacheEntryDownloadURL", members, "")
	}
}

func TestExpiredArtifactsGo(t *testing.T) {
	b := newBed(t)
	c := b.job("a/b", "1", "push", "heads/main")
	const forever = `"name":"x","expires_at":"2999-01-01T00:00:00Z"`
	c.send(201, "PUT", c.call(200, "ArtifactService/CreateArtifact", forever, "signed_upload_url"), "")
	c.call(200, "ArtifactService/FinalizeArtifact", `"name":"x"`, "")
	storage, err := jobservice.OpenStorage(t.Context(), b.home)
	if err != nil {
		t.Fatal(err)
	}
	defer storage.Close()
	for _, step := range []struct {
		after time.Duration
		left  int
	}{{retention / 2, 1}, {retention, 0}} {
		if err := storage.Artifacts.Sweep(t.Context(), time.Now().Add(step.after)); err != nil {
			t.Fatal(err)
		}
		listed, _ := storage.Artifacts.List(t.Context(), "a/b")
		blobs, _ := os.ReadDir(filepath.Join(b.home, "blobs", "artifacts"))
		if len(listed) != step.left || len(blobs) != step.left {
			t.Errorf("after %v: %v, %v", step.after, listed, blobs)
		}
	}
}

// claim reads a token as GitHub's clients do, without verifying it.
func claim(t *testing.T, token, name string) string {
	t.Helper()
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1])
	if err != nil {
		t.Fatal(err)
	}
	claims, err := expr.ParseJSON(string(payload))
	if err != nil {
		t.Fatal(err)
	}
	return claims.At(name).String()
}
