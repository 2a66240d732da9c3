package api

import (
	"baton/internal/base/filetree"
	"baton/internal/base/usererr"
	"baton/internal/protocol/rpc"
	"baton/internal/server/runs/store"
	"baton/internal/storage/database"
	"bytes"
	"cmp"
	"compress/gzip"
	"io"
	"net/http"
)

// maxGitRequest holds the wants and haves of some 150,000 refs.
const maxGitRequest = 16 << 20

// registerSource adds the routes at which a job's token gets the job's own repository and its run's actions.
// Their paths name no repository, so there is none to be confused about.
func (a *API) registerSource(mux *http.ServeMux) {
	for pattern, handle := range map[string]func(*call, store.Lease) error{
		"GET " + rpc.SourcePath + "/info/refs":               (*call).advertise,
		"POST " + rpc.SourcePath + "/git-upload-pack":        (*call).uploadPack,
		"GET " + rpc.ActionsPath + "{owner}/{name}/{commit}": (*call).sendAction,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			job, _ := a.Authority.Authenticate(r) // without one, no lease is found
			leases, err := store.Leases(r.Context(), a.DB, `id = $1`, store.LeaseOfKey(job.JobKey))
			lease, err := database.First(leases, err, usererr.Unauthenticated.Errorf("this needs the token of a running job"))
			if err == nil {
				err = handle(&call{API: a, w: w, r: r, ctx: r.Context()}, lease)
			}
			if err != nil {
				a.writeError(w, r, err)
			}
		})
	}
}

// stock fetches a job's commit, if it was another server that started its run.
func (c *call) stock(l store.Lease) error {
	if !c.DB.Shared() && c.Depot.Mirror(l.RepositoryID).Exists() {
		return nil
	}
	run, err := store.RunByID(c.ctx, c.DB, l.RunID)
	if run.Pull != nil {
		defer func() {
			_ = c.Have(c.ctx, l.RepositoryID, run.Pull.HeadSHA)
		}() // few jobs ask for it, and a deleted fork may have taken it along
	}
	return cmp.Or(err, c.Mirrored(c.ctx, l.RepositoryID), c.Have(c.ctx, l.RepositoryID, run.Head.ID))
}

func (c *call) advertise(l store.Lease) error {
	if c.query("service") != "git-upload-pack" {
		return usererr.Forbidden.Errorf("a job may only fetch")
	}
	if err := c.stock(l); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
	return c.stream(c.Depot.Mirror(l.RepositoryID).Serve(c.ctx, c.r.Header.Get("Git-Protocol"), nil, c.w))
}

func (c *call) uploadPack(l store.Lease) (err error) {
	var body io.Reader = c.r.Body
	if c.r.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return usererr.Malformed.Errorf("the request is not in gzip, as its header says")
		}
	}
	request, err := io.ReadAll(io.LimitReader(body, maxGitRequest+1))
	switch {
	case len(request) > maxGitRequest:
		return usererr.TooLarge.Errorf("a request of git may have %d MiB", maxGitRequest>>20)
	case err != nil || !bytes.HasPrefix(request, []byte("00")):
		return usererr.Malformed.Errorf("the request is not in git's protocol")
	}
	if err := c.stock(l); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
	return c.stream(c.Depot.Mirror(l.RepositoryID).Serve(c.ctx, c.r.Header.Get("Git-Protocol"), bytes.NewReader(request), c.w))
}

func (c *call) sendAction(l store.Lease) error {
	dir, err := c.Depot.Pinned(c.ctx, l, c.r.PathValue("owner")+"/"+c.r.PathValue("name"), c.r.PathValue("commit"))
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/x-tar")
	return c.stream(filetree.Pack(c.w, dir, nil))
}
