//go:build unix

package api_test

import (
	"baton/internal/server/api"
	"baton/internal/server/identity/access"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/inprocess"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const (
	v1         = "/api/baton/v1"
	repository = v1 + "/repos/acme/models"
	actions    = "/api/v3/repos/acme/models/actions"
)

// newServer returns a server with the repository acme/models. Its workflows build.yml and deploy.yml are started by hand.
func newServer(t *testing.T) *inprocess.Server {
	s := inprocess.New(t)
	s.Add("acme/models", inprocess.NewOrigin(t, map[string]string{
		"build":  inprocess.Workflow("workflow_dispatch"),
		"deploy": inprocess.Workflow("workflow_dispatch") + "    environment: live\n",
	}))
	return s
}

func dispatch(s *inprocess.Server, file string) {
	s.Do("POST "+actions+"/workflows/"+file+"/dispatches", `{"ref": "main"}`)
}

func TestEveryRouteRefusesTheRolesBelowItsOwn(t *testing.T) {
	t.Parallel()
	s := inprocess.New(t)
	tokens := map[access.Role]string{}
	for _, role := range []access.Role{access.Read, access.Write, access.Runner} {
		tokens[role] = s.Token(string(role), role)
	}
	below := map[access.Role][]access.Role{
		access.Read:  {access.Runner},
		access.Write: {access.Runner, access.Read},
		access.Admin: {access.Runner, access.Read, access.Write},
	}

	placeholder := regexp.MustCompile(`\{[^$}]+\}`)
	for _, route := range api.Routes() {
		request := strings.TrimSuffix(placeholder.ReplaceAllString(route.Pattern, "1"), "{$}")
		if status := s.As("", request, "").Status; status != http.StatusUnauthorized {
			t.Errorf("%s answers %d without a token", request, status)
		}
		for _, role := range below[route.Role] {
			if status := s.As(tokens[role], request, "").Status; status != http.StatusForbidden {
				t.Errorf("%s answers %d to the role %s", request, status, role)
			}
		}
	}
}

func TestTheAuditLogHasChangesAndRefusalsButNoReadsOrMistakes(t *testing.T) {
	t.Parallel()
	s := inprocess.New(t)
	s.Do("PUT "+v1+"/owners/acme/secrets/key", `{"value": "hunter2"}`)
	expect.Text(t, s.Do("GET "+v1+"/owners/acme/secrets", ""), "KEY", "!hunter2")
	s.Refuses("PUT "+v1+"/owners/acme/secrets/1st", `{"value": "x"}`, http.StatusUnprocessableEntity, "a name has")
	s.As(s.Token("eve", access.Read), "DELETE "+v1+"/tokens/admin", "")

	expect.Queries(t, s.Do("GET "+v1+"/audit", ""), map[string]string{
		"join(entries.*.actor)":   "eve,admin",
		"join(entries.*.action)":  "token.revoke,secret.set",
		"join(entries.*.target)":  "/tokens/admin,/owners/acme/secrets/key",
		"join(entries.*.allowed)": "false,true",
	})
}

func TestABadBodyIsRefusedWithItsReason(t *testing.T) {
	t.Parallel()
	s := inprocess.New(t)
	const route = "POST " + v1 + "/tokens"
	s.Refuses(route, `{"role": `, http.StatusBadRequest, "not the expected JSON")
	s.Refuses(route, `{"role": "read"} {}`, http.StatusBadRequest, "more after its end")
	s.Refuses(route, `{"rôle": "read"}`, http.StatusBadRequest, "unknown field")
	s.Refuses(route, `{"role": 7}`, http.StatusUnprocessableEntity, "'role' cannot be this number")
	s.Refuses(route, strings.Repeat(" ", 1<<20+1), http.StatusRequestEntityTooLarge, "1 MiB")
	s.Refuses("GET /api/v3/no/such/route", "", http.StatusNotFound, "there is no route")
}

func TestRunsAreFilteredAndPaged(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { // The bubble's clock starts on 1 January 2000.
		s := newServer(t)
		for _, file := range []string{"build.yml", "deploy.yml", "build.yml"} {
			dispatch(s, file)
			time.Sleep(24 * time.Hour)
		}
		s.Do("POST "+actions+"/runs/1/cancel", "")

		for path, want := range map[string]string{
			"/runs":                                   "3,2,1",
			"/runs?per_page=2&page=2":                 "1",
			"/runs?status=queued":                     "3,2",
			"/runs?status=cancelled":                  "1",
			"/runs?actor=ADMIN&branch=main":           "3,2,1",
			"/runs?event=push":                        "",
			"/runs?created=2000-01-02":                "2",
			"/runs?created=%3E2000-01-02":             "3",
			"/runs?created=%3E%3D2000-01-02":          "3,2",
			"/runs?created=%3C2000-01-02":             "1",
			"/runs?created=%3C%3D2000-01-02":          "2,1",
			"/runs?created=2000-01-02..*":             "3,2",
			"/runs?created=*..2000-01-01T00:00:00Z":   "1",
			"/workflows/build.yml/runs?status=queued": "3",
		} {
			if got := expect.Query(t, s.Do("GET "+actions+path, ""), "join(workflow_runs.*.id)"); got != want {
				t.Errorf("%s lists %q, want %q", path, got, want)
			}
		}

		middle := s.As(s.Admin, "GET "+actions+"/runs?per_page=1&page=2", "")
		expect.Queries(t, middle.Body, map[string]string{"total_count": "3"})
		expect.Text(t, middle.Header.Get("Link"), `page=3&per_page=1>; rel="next"`, `page=1&per_page=1>; rel="prev"`)
		s.Refuses("GET "+actions+"/runs?created=yesterday", "", http.StatusUnprocessableEntity, "takes a date")
		s.Refuses("GET "+actions+"/runs?status=red", "", http.StatusUnprocessableEntity, "a status is one of")
	})
}

func TestARepositorysRoutesReachNoOtherRepositorysRuns(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.Add("acme/other", inprocess.NewOrigin(t, nil))
	dispatch(s, "build.yml")

	const other = "/api/v3/repos/acme/other/actions"
	for _, route := range []string{"GET " + other + "/runs/1", "GET " + other + "/jobs/1", "POST " + other + "/runs/1/cancel"} {
		s.Refuses(route, "", http.StatusNotFound, "acme/other has no run 1")
	}
	expect.Queries(t, s.Do("GET "+other+"/runs", ""), map[string]string{"total_count": "0"})
}

func TestARunIsCancelledRunAgainAndDeleted(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	dispatch(s, "build.yml")
	expect.Text(t, s.Do("GET "+v1+"/queue", ""), "waiting for a runner")
	s.Refuses("DELETE "+actions+"/runs/1", "", http.StatusConflict, "has not ended")
	s.Refuses("DELETE "+repository, "", http.StatusConflict, "has not ended")

	s.Do("POST "+actions+"/runs/1/cancel", "")
	s.Do("POST "+actions+"/runs/1/rerun", "")
	expect.Queries(t, s.Do("GET "+actions+"/runs/1", ""), map[string]string{"run_attempt": "2", "status": "queued"})
	expect.Queries(t, s.Do("GET "+actions+"/runs/1/attempts/1", ""), map[string]string{"conclusion": "cancelled"})
	expect.Queries(t, s.Do("GET "+actions+"/runs/1/jobs", ""), map[string]string{"join(jobs.*.run_attempt)": "2"})
	expect.Queries(t, s.Do("GET "+actions+"/runs/1/jobs?filter=all", ""), map[string]string{"join(jobs.*.run_attempt)": "1,2"})

	s.Do("POST "+actions+"/runs/1/cancel", "")
	s.Do("DELETE "+actions+"/runs/1", "")
	s.Refuses("GET "+actions+"/runs/1", "", http.StatusNotFound, "there is no run 1")
	s.Do("DELETE "+repository, "")
	s.Refuses("GET "+repository, "", http.StatusNotFound, "no repository")
}

func TestAViewOfARunWaitsForAChange(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t)
		dispatch(s, "build.yml")
		const route = "GET " + v1 + "/runs/1"
		tag := s.As(s.Admin, route, "").Header.Get("ETag")
		header := http.Header{"Authorization": {"Bearer " + s.Admin}, "If-None-Match": {tag}}

		began := time.Now()
		expect.Equal(t, http.StatusNotModified, s.Send(header, route, "").Status)
		expect.Equal(t, 2*time.Second, time.Since(began))

		began = time.Now()
		var cancelling sync.WaitGroup
		defer cancelling.Wait()
		cancelling.Go(func() {
			time.Sleep(time.Second)
			s.As(s.Admin, "POST "+actions+"/runs/1/cancel", "")
		})
		expect.Queries(t, s.Send(header, route, "").Body, map[string]string{"conclusion": "cancelled"})
		expect.Equal(t, time.Second, time.Since(began))
	})
}

func TestOnlyAnEnvironmentsReviewersLetAJobDeploy(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	const environment = repository + "/environments/live"
	s.Refuses("PUT "+environment, `{"reviewers": ["grace"]}`, http.StatusUnprocessableEntity, "no token that may write")
	grace := s.Token("grace", access.Write)
	s.Do("PUT "+environment, `{"reviewers": ["grace"]}`)
	dispatch(s, "deploy.yml")

	const pending = actions + "/runs/1/pending_deployments"
	const approval = `{"environment_ids": [1], "state": "approved"}`
	expect.Text(t, s.Do("GET "+pending, ""), `"current_user_can_approve":false`)
	expect.Text(t, s.As(grace, "GET "+pending, "").Body, `"current_user_can_approve":true`)
	s.Refuses("POST "+pending, approval, http.StatusForbidden, "its reviewers are grace")
	s.Refuses("DELETE "+environment, "", http.StatusConflict, "run 1 waits to deploy")

	expect.Equal(t, http.StatusOK, s.As(grace, "POST "+pending, approval).Status)
	expect.Queries(t, s.Do("GET "+actions+"/runs/1", ""), map[string]string{"status": "queued"})
	s.Do("DELETE "+environment, "")
}

func TestAPublicRepositoryIsOpenOnlyOnThePagesAndOnlyAsFarAsItSays(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	dispatch(s, "build.yml")
	const shown, signIn, refused = http.StatusOK, http.StatusSeeOther, http.StatusUnauthorized
	paths := []string{
		"/",
		"/acme/models/actions/runs/1",
		"/acme/models/actions/runs/1/job/1",
		"/acme/none/actions/runs/1",
		actions + "/runs/1",
	}

	for exposure, want := range map[string][]int{
		"nothing": {signIn, signIn, signIn, signIn, refused},
		"runs":    {shown, shown, signIn, signIn, refused},
		"logs":    {shown, shown, shown, signIn, refused},
	} {
		s.Do("PATCH "+repository, fmt.Sprintf(`{"public": %q}`, exposure))
		for i, path := range paths {
			if status := s.As("", "GET "+path, "").Status; status != want[i] {
				t.Errorf("with %s public, %s answers a stranger %d, want %d", exposure, path, status, want[i])
			}
		}
	}
}
