package web

import (
	"baton/internal/base/usererr"
	"baton/internal/server/api"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/server/triggers"
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const v1 = "/api/baton/v1"

// apiRequest is what a form asks of the API, which checks roles and input and writes the audit log.
type apiRequest struct {
	method, path string
	body         any
}

func requestOf(action string, form url.Values) (apiRequest, bool) {
	segment := func(name string) string { return "/" + url.PathEscape(strings.TrimSpace(form.Get(name))) }
	// A browser sends every line break as CRLF.
	text := func(name string) string { return strings.ReplaceAll(form.Get(name), "\r\n", "\n") }
	repository := "/repos/" + strings.Replace(url.PathEscape(form.Get("repository")), "%2F", "/", 1)
	actions := "/api/v3" + repository + "/actions"
	run, value := actions+"/runs"+segment("run"), v1+scopePath(form.Get("scope"))+segment("kind")+segment("name")
	inputs := map[string]string{}
	for name := range form {
		if input, ok := strings.CutPrefix(name, "input."); ok {
			inputs[input] = text(name)
		} else if input, ok := strings.CutPrefix(name, "override."); ok && text(name) != "" { // left empty, its default is computed
			inputs[input] = text(name)
		}
	}
	environment, _ := strconv.ParseInt(form.Get("environment"), 10, 64) // the API refuses 0
	days, _ := strconv.ParseUint(form.Get("days"), 10, 15)
	added := triggers.Settings{Name: strings.TrimSpace(form.Get("name")), URL: new(strings.TrimSpace(form.Get("url")))}
	if credentials := strings.TrimSpace(form.Get("credentials")); credentials != "" {
		added.Credentials = &credentials
	}
	request, known := map[string]apiRequest{
		"dispatch": {http.MethodPost, actions + "/workflows" + segment("workflow") + "/dispatches", githubjson.Dispatch[string]{
			Ref:     strings.TrimSpace(form.Get("ref")),
			Inputs:  inputs,
			Details: true,
		}},
		"approve":      {http.MethodPost, run + "/approve", nil},
		"cancel":       {http.MethodPost, run + "/cancel", nil},
		"rerun":        {http.MethodPost, run + "/rerun", nil},
		"rerun-failed": {http.MethodPost, run + "/rerun-failed-jobs", nil},
		"rerun-job":    {http.MethodPost, actions + "/jobs" + segment("job") + "/rerun", nil},
		"review": {http.MethodPost, run + "/pending_deployments", githubjson.Review{
			EnvironmentIDs: []int64{environment},
			State:          form.Get("state"),
			Comment:        text("comment"),
		}},
		"drain":   {http.MethodPost, v1 + "/runners" + segment("runner") + "/drain", nil},
		"resume":  {http.MethodPost, v1 + "/runners" + segment("runner") + "/resume", nil},
		"add":     {http.MethodPost, v1 + "/repos", added},
		"publish": {http.MethodPatch, v1 + repository, triggers.Settings{Public: new(repos.Exposure(form.Get("public")))}},
		"remove":  {http.MethodDelete, v1 + repository, nil},
		"set":     {http.MethodPut, value, api.Value{Value: new(text("value"))}},
		"unset":   {http.MethodDelete, value, nil},
		"token": {http.MethodPost, v1 + "/tokens", api.NewToken{
			Name:     strings.TrimSpace(form.Get("name")),
			Role:     access.Role(form.Get("role")),
			Lifetime: uint32(days) * 24 * 60 * 60,
		}},
		"revoke": {http.MethodDelete, v1 + "/tokens" + segment("token"), nil},
	}[action]
	return request, known
}

// scopePath is the API's path for "owner", "owner/name" or "owner/name:environment".
func scopePath(scope string) string {
	holder, environment, _ := strings.Cut(scope, ":")
	owner, name, isRepository := strings.Cut(holder, "/")
	if !isRepository {
		return "/owners/" + url.PathEscape(owner)
	}
	return strings.TrimSuffix("/repos/"+url.PathEscape(owner)+"/"+url.PathEscape(name)+"/environments/"+url.PathEscape(environment), "/environments/")
}

// answer holds the API's.
type answer struct {
	bytes.Buffer
	status int
}

func (a *answer) Header() http.Header    { return http.Header{} }
func (a *answer) WriteHeader(status int) { a.status = status }

func (s Server) do(p *page) error {
	if err := p.r.ParseForm(); err != nil {
		return usererr.TooLarge.Errorf("the form is over 1 MiB, or did not arrive whole")
	}
	action := p.r.PathValue("action")
	form := p.r.PostForm
	wanted, known := requestOf(action, form)
	if !known {
		return usererr.NotFound.Errorf("there is no such form")
	}
	body, _ := json.Marshal(wanted.body) // plain data
	request, err := http.NewRequestWithContext(api.As(p.ctx, p.viewer), wanted.method, wanted.path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.RemoteAddr = p.r.RemoteAddr
	var a answer
	s.Routes.ServeHTTP(&a, request)
	var said struct {
		Message string `json:"message"`
		Token   string `json:"token"`
		Run     int64  `json:"workflow_run_id"`
	}
	_ = json.Unmarshal(a.Bytes(), &said) // many answers have none of these
	switch {
	case a.status >= http.StatusBadRequest:
		return p.render(a.status, problemPage(p, a.status, said.Message))
	case a.status >= http.StatusMultipleChoices:
		return usererr.Invalid.Errorf("a name in the form is empty, or is only dots")
	case action == "token":
		return p.show(tokenPage(p, said.Token), nil)
	case action == "dispatch":
		return p.redirect(ownPath(fmt.Sprintf("/%s/actions/runs/%d", form.Get("repository"), said.Run)))
	}
	return p.redirect(ownPath(form.Get("next")))
}
