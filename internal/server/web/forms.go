package web

import (
	"baton/internal/base/usererr"
	"baton/internal/server/api"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/server/runs/store"
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const v1 = "/api/baton/v1"

// apiRequest is what a form asks of the API, which checks roles and input, and writes the audit log.
type apiRequest struct {
	method, path string
	// body is encoded as JSON.
	body any
}

func post(path string, body any) apiRequest {
	return apiRequest{method: http.MethodPost, path: path, body: body}
}

// postedForm is the fields that a browser has sent.
type postedForm struct{ fields url.Values }

// word returns a field without the space around it.
func (f postedForm) word(name string) string { return strings.TrimSpace(f.fields.Get(name)) }

// text returns a field with its line breaks as they were typed. A browser sends each as CRLF.
func (f postedForm) text(name string) string {
	return strings.ReplaceAll(f.fields.Get(name), "\r\n", "\n")
}

// segment returns a field as one more segment of a path.
func (f postedForm) segment(name string) string { return "/" + url.PathEscape(f.word(name)) }

// request returns what the form with an action asks of the API. It reports false for an unknown action.
func (f postedForm) request(action string) (apiRequest, bool) {
	repository := "/repos/" + strings.Replace(url.PathEscape(f.fields.Get("repository")), "%2F", "/", 1)
	actions := "/api/v3" + repository + "/actions"
	run := actions + "/runs" + f.segment("run")
	value := v1 + scopePath(f.fields.Get("scope")) + f.segment("kind") + f.segment("name")

	switch action {
	case "dispatch":
		dispatch := githubjson.Dispatch[string]{Ref: f.word("ref"), Inputs: f.inputs(), Details: true}
		return post(actions+"/workflows"+f.segment("workflow")+"/dispatches", dispatch), true
	case "approve", "cancel", "rerun":
		return post(run+"/"+action, nil), true
	case "rerun-failed":
		return post(run+"/rerun-failed-jobs", nil), true
	case "rerun-job":
		return post(actions+"/jobs"+f.segment("job")+"/rerun", nil), true
	case "review":
		return post(run+"/pending_deployments", f.review()), true
	case "drain", "resume":
		return post(v1+"/runners"+f.segment("runner")+"/"+action, nil), true
	case "add":
		return post(v1+"/repos", f.newRepository()), true
	case "publish":
		settings := repos.Settings{Public: new(repos.Exposure(f.fields.Get("public")))}
		return apiRequest{method: http.MethodPatch, path: v1 + repository, body: settings}, true
	case "remove":
		return apiRequest{method: http.MethodDelete, path: v1 + repository}, true
	case "set":
		return apiRequest{method: http.MethodPut, path: value, body: api.Value{Value: new(f.text("value"))}}, true
	case "unset":
		return apiRequest{method: http.MethodDelete, path: value}, true
	case "token":
		return post(v1+"/tokens", f.newToken()), true
	case "revoke":
		return apiRequest{method: http.MethodDelete, path: v1 + "/tokens" + f.segment("token")}, true
	default:
		return apiRequest{}, false
	}
}

// inputs returns those of a workflow_dispatch. An override that is left empty is no input, so that its default is computed.
func (f postedForm) inputs() map[string]string {
	inputs := map[string]string{}
	for name := range f.fields {
		if input, ok := strings.CutPrefix(name, "input."); ok {
			inputs[input] = f.text(name)
		} else if input, ok := strings.CutPrefix(name, "override."); ok && f.text(name) != "" {
			inputs[input] = f.text(name)
		}
	}
	return inputs
}

func (f postedForm) review() githubjson.Review {
	id, _ := strconv.ParseInt(f.fields.Get("environment"), 10, 64) // What is no number becomes 0, which the API refuses.
	return githubjson.Review{EnvironmentIDs: []int64{id}, State: f.fields.Get("state"), Comment: f.text("comment")}
}

func (f postedForm) newRepository() repos.Settings {
	settings := repos.Settings{Name: f.word("name"), URL: new(f.word("url"))}
	if credentials := f.word("credentials"); credentials != "" {
		settings.Credentials = &credentials
	}
	return settings
}

func (f postedForm) newToken() api.NewToken {
	const secondsPerDay = 24 * 60 * 60
	const dayBits = 15 // The seconds of that many days still fit in 32 bits.
	days, _ := strconv.ParseUint(f.fields.Get("days"), 10, dayBits)
	return api.NewToken{Name: f.word("name"), Role: access.Role(f.fields.Get("role")), Lifetime: uint32(days) * secondsPerDay}
}

// scopePath returns the API's path for "owner", "owner/name" or "owner/name:environment".
func scopePath(scope string) string {
	holder, environment, _ := strings.Cut(scope, ":")
	owner, name, isRepository := strings.Cut(holder, "/")
	if !isRepository {
		return "/owners/" + url.PathEscape(owner)
	}
	path := "/repos/" + url.PathEscape(owner) + "/" + url.PathEscape(name)
	if environment != "" {
		path += "/environments/" + url.PathEscape(environment)
	}
	return path
}

// apiAnswer is the http.ResponseWriter that takes the API's answer to a form.
type apiAnswer struct {
	status int
	body   bytes.Buffer
}

func (a *apiAnswer) Header() http.Header         { return http.Header{} }
func (a *apiAnswer) WriteHeader(status int)      { a.status = status }
func (a *apiAnswer) Write(p []byte) (int, error) { return a.body.Write(p) }

// callAPI makes a request in this process, on behalf of the viewer.
func (s *Server) callAPI(p *page, wanted apiRequest) (*apiAnswer, error) {
	body, _ := json.Marshal(wanted.body) // Plain data always encodes.
	request, err := http.NewRequestWithContext(api.As(p.ctx, p.viewer), wanted.method, wanted.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.RemoteAddr = p.r.RemoteAddr
	answer := &apiAnswer{}
	s.API.ServeHTTP(answer, request)
	return answer, nil
}

// submit passes a form on to the API, and shows what came of it.
func (s *Server) submit(p *page) error {
	if err := p.r.ParseForm(); err != nil {
		return usererr.TooLarge.Errorf("the form is over 1 MiB, or did not arrive whole")
	}
	action := p.r.PathValue("action")
	fields := p.r.PostForm
	wanted, known := postedForm{fields}.request(action)
	if !known {
		return usererr.NotFound.Errorf("there is no such form")
	}
	answer, err := s.callAPI(p, wanted)
	if err != nil {
		return err
	}

	var said struct {
		Message string `json:"message"`
		Token   string `json:"token"`
		RunID   int64  `json:"workflow_run_id"`
	}
	_ = json.Unmarshal(answer.body.Bytes(), &said) // Many answers have none of these, or no body.
	switch {
	case answer.status >= http.StatusBadRequest:
		return p.render(answer.status, problemPage(p, answer.status, said.Message))
	case answer.status >= http.StatusMultipleChoices: // The mux has redirected a path that is not clean.
		return usererr.Invalid.Errorf("a name in the form is empty, or is only dots")
	case action == "token":
		return p.show(tokenPage(p, said.Token))
	case action == "dispatch":
		return p.redirect(ownPath(runURL(store.Run{ID: said.RunID, Repository: fields.Get("repository")})))
	default:
		return p.redirect(ownPath(fields.Get("next")))
	}
}
