package fakegithub

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"
)

// Pull is a pull request.
type Pull struct {
	Number            int
	Head, Branch      string
	Fork, Conflicting bool
	// Merge is its merge commit, which GitHub admits to after Unready more requests.
	Merge   string
	Unready int
	Files   []string
}

// Check is a check run.
type Check struct {
	ID          int    `json:"id"`
	Name        string `json:"name"`
	Commit      string `json:"head_sha"`
	ExternalID  string `json:"external_id"`
	URL         string `json:"details_url"`
	Status      string `json:"status"`
	Conclusion  string `json:"conclusion,omitempty"`
	Actions     []struct{ Label, Description, Identifier string }
	Annotations []Annotation `json:"-"`
	Output      struct {
		Title       string       `json:"title"`
		Summary     *string      `json:"summary"`
		Annotations []Annotation `json:"annotations,omitempty"`
		Count       int          `json:"annotations_count"`
	} `json:"output"`
}

// Annotation is a message of a check about a place in a file.
type Annotation struct {
	Path, Message, Title string
	Level                string `json:"annotation_level"`
	Line                 int    `json:"start_line"`
	EndLine              int    `json:"end_line"`
	Column               int    `json:"start_column"`
}

// Describe returns a pull request as a payload has it.
func (h *Hub) Describe(p Pull) Object {
	head := h.repository()
	if p.Fork {
		head = Object{"id": 666, "full_name": "mallory/models"}
	}
	return Object{
		"number":     p.Number,
		"state":      "open",
		"user":       Object{"login": "mallory"},
		"updated_at": time.Now().Format(time.RFC3339),
		"mergeable":  nil,
		"head":       Object{"ref": p.Branch, "sha": p.Head, "repo": head},
		"base":       Object{"ref": "main", "repo": h.repository()},
	}
}

func (h *Hub) routeRepository(mux *http.ServeMux) {
	const repo = " /repos/" + Repository
	pull := func(r request) *Pull {
		number, _ := strconv.Atoi(r.PathValue("number"))
		return r.Pulls[number]
	}
	h.route(mux, "GET /meta", "metadata:read", func(request) (int, any) { return http.StatusOK, Object{} })
	h.route(mux, "GET"+repo, "metadata:read", func(request) (int, any) { return http.StatusOK, h.repository() })
	h.route(mux, "GET"+repo+"/collaborators/{login}/permission", "metadata:read", func(r request) (int, any) {
		if r.PathValue("login") == "grace" {
			return http.StatusOK, Object{"permission": "write"}
		}
		return http.StatusOK, Object{"permission": "read"}
	})
	h.route(mux, "GET"+repo+"/pulls", "pull_requests:read", func(r request) (int, any) {
		var all []Object
		for _, number := range slices.Backward(slices.Sorted(maps.Keys(r.Pulls))) {
			all = append(all, h.Describe(*r.Pulls[number]))
		}
		return http.StatusOK, page(r, "page", all)
	})
	h.route(mux, "GET"+repo+"/pulls/{number}", "pull_requests:read", func(r request) (int, any) {
		p := pull(r)
		described := h.Describe(*p)
		p.Unready--
		if p.Unready < 0 {
			described["mergeable"] = !p.Conflicting
			described["merge_commit_sha"] = p.Merge
		}
		return http.StatusOK, described
	})
	h.route(mux, "GET"+repo+"/pulls/{number}/files", "pull_requests:read", func(r request) (int, any) {
		var all []Object
		for _, name := range pull(r).Files[:min(len(pull(r).Files), 3000)] {
			all = append(all, Object{"filename": name})
		}
		return http.StatusOK, page(r, "page", all)
	})
	h.route(mux, "POST"+repo+"/statuses/{commit}", "statuses:write", func(r request) (int, any) {
		description, _ := r.body["description"].(string)
		knownState := slices.Contains([]any{"error", "failure", "pending", "success"}, r.body["state"])
		if !knownState || utf8.RuneCountInString(description) > 140 {
			return invalid("state or description")
		}
		r.body["sha"] = r.PathValue("commit")
		r.Statuses = append(r.Statuses, r.body)
		return http.StatusCreated, Object{}
	})
	h.route(mux, "GET"+repo+"/commits/{commit}/check-runs", "checks:read", func(r request) (int, any) {
		found := slices.DeleteFunc(slices.Clone(r.Checks), func(c *Check) bool {
			return c.Commit != r.PathValue("commit") || c.Name != r.URL.Query().Get("check_name")
		})
		return http.StatusOK, Object{"total_count": len(found), "check_runs": page(r, "page", found)}
	})
	h.route(mux, "POST"+repo+"/check-runs", "checks:write", func(r request) (int, any) {
		c := &Check{ID: len(r.Checks) + 1, Status: "queued"}
		if field := c.update(r.body); field != "" {
			return invalid(field)
		}
		r.Checks = append(r.Checks, c)
		return http.StatusCreated, c
	})
	h.route(mux, "PATCH"+repo+"/check-runs/{id}", "checks:write", func(r request) (int, any) {
		id, _ := strconv.Atoi(r.PathValue("id"))
		if field := r.Checks[id-1].update(r.body); field != "" {
			return invalid(field)
		}
		return http.StatusOK, r.Checks[id-1]
	})
}

// update applies a request's body to the check. If GitHub would refuse it, update changes nothing and returns the field at fault.
func (c *Check) update(body Object) string {
	next := *c
	next.Output.Summary = nil
	next.Actions = slices.Clone(c.Actions)
	text, _ := json.Marshal(body) // It came as JSON, so it encodes.
	err := json.Unmarshal(text, &next)
	conclusions := []string{"action_required", "cancelled", "failure", "neutral", "success", "skipped", "timed_out"}
	switch {
	case err != nil || next.Name == "" || len(next.Commit) != 40:
		return "name or head_sha"
	case !slices.Contains([]string{"queued", "in_progress", "completed"}, next.Status):
		return "status"
	case next.Status == "completed" && !slices.Contains(conclusions, next.Conclusion):
		return "conclusion"
	case next.Output.Title == "" || next.Output.Summary == nil || len(*next.Output.Summary) > 65535:
		return "output"
	case len(next.Output.Annotations) > 50 || slices.ContainsFunc(next.Output.Annotations, Annotation.invalid):
		return "annotations"
	case len(next.Actions) > 3:
		return "actions"
	}
	for _, action := range next.Actions {
		if len(action.Label) > 20 || len(action.Description) > 40 || len(action.Identifier) > 20 {
			return "actions"
		}
	}
	next.Annotations = append(next.Annotations, next.Output.Annotations...)
	next.Output.Annotations = nil
	next.Output.Count = len(next.Annotations)
	*c = next
	return ""
}

func (a Annotation) invalid() bool {
	badText := a.Path == "" || a.Message == "" || len(a.Message) > 64<<10 || utf8.RuneCountInString(a.Title) > 255
	badPlace := a.Line < 1 || a.EndLine < a.Line || (a.Column > 0 && a.Line != a.EndLine)
	badLevel := !slices.Contains([]string{"notice", "warning", "failure"}, a.Level)
	return badText || badPlace || badLevel
}
