package fakegithub

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
)

// NamesakeID is the id of the repository that takes the name Repository, once that is free.
const NamesakeID = 666

// Place is where the hub's repository is.
type Place struct {
	// Name is empty once the repository is deleted.
	Name    string
	OwnerID int
	// NamesakeDir, if set, is the folder of a public repository that is now called Repository.
	NamesakeDir string
}

// Move renames, transfers or deletes the repository. As on GitHub, its first name redirects until another repository takes it.
func (h *Hub) Move(to Place) { h.place.Store(&to) }

func (h *Hub) repository() Object {
	at := h.place.Load()
	return describeRepository(RepositoryID, at.Name, at.OwnerID)
}

// Namesake describes the repository that has taken the name Repository.
func Namesake() Object { return describeRepository(NamesakeID, Repository, OwnerID) }

func describeRepository(id int, name string, ownerID int) Object {
	return Object{
		"id":             id,
		"name":           path.Base(name),
		"full_name":      name,
		"default_branch": "main",
		"visibility":     "internal",
		"owner":          Object{"login": path.Dir(name), "id": ownerID},
	}
}

// resolveNames passes on the requests for the repository, wherever it is now, as if it still had its first name.
func (h *Hub) resolveNames(routes http.Handler, git string) http.Handler {
	const (
		firstAPI = "/api/v3/repos/" + Repository
		firstGit = "/" + Repository + ".git"
	)
	byID := fmt.Sprint("/api/v3/repositories/", RepositoryID)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		at := h.place.Load()
		rewrite := func(from, to string) bool {
			rest, found := strings.CutPrefix(r.URL.Path+"/", from+"/")
			if found {
				r.URL.Path = strings.TrimSuffix(to+"/"+rest, "/")
			}
			return found
		}
		switch {
		case at.Name != "" && (rewrite(byID, firstAPI) || rewrite("/api/v3/repos/"+at.Name, firstAPI)):
			routes.ServeHTTP(w, r)
		case at.Name != "" && rewrite("/"+at.Name+".git", firstGit):
			routes.ServeHTTP(w, r)
		case !strings.HasPrefix(r.URL.Path, firstAPI) && !strings.HasPrefix(r.URL.Path, firstGit):
			routes.ServeHTTP(w, r)
		case at.NamesakeDir != "" && strings.HasPrefix(r.URL.Path, firstGit):
			gitBackend(git, at.NamesakeDir).ServeHTTP(w, r)
		case at.NamesakeDir != "" && r.URL.Path == firstAPI:
			_ = json.NewEncoder(w).Encode(Namesake()) // The client may have gone.
		case at.NamesakeDir != "" && r.URL.Path == firstAPI+"/installation":
			routes.ServeHTTP(w, r)
		case at.NamesakeDir == "" && at.Name != "" && (rewrite(firstAPI, byID) || rewrite(firstGit, "/"+at.Name+".git")):
			http.Redirect(w, r, r.URL.String(), http.StatusTemporaryRedirect)
		default:
			http.NotFound(w, r)
		}
	})
}
