package api

import (
	"baton/internal/base/filetree"
	"baton/internal/base/usererr"
	"baton/internal/protocol/rpc"
	"baton/internal/server/runs/store"
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
)

// maxGitRequest holds the wants and haves of some 150,000 refs.
const maxGitRequest = 16 << 20

// registerSource adds the routes at which a job's token gets the job's own repository and its run's actions.
// The paths for the repository do not name it, so a job cannot ask for another.
func (a *API) registerSource(mux *http.ServeMux) {
	turns := &fetchTurns{byLease: map[int64]*jobTurns{}}
	forJob := func(handle func(*call, store.Lease) error) http.Handler {
		return a.withoutToken(func(c *call) error {
			job, _ := a.Authority.Authenticate(c.r) // Without a job's token, no lease is found.
			lease, err := a.Runs.LeaseOfJobKey(c.ctx, job.JobKey)
			if err != nil {
				return err
			}
			return turns.within(c.ctx, lease.ID, func() error { return handle(c, lease) })
		})
	}
	mux.Handle("GET "+rpc.SourcePath+"/info/refs", forJob(a.advertiseRefs))
	mux.Handle("POST "+rpc.SourcePath+"/git-upload-pack", forJob(a.uploadPack))
	mux.Handle("GET "+rpc.ActionsPath+"{owner}/{name}/{commit}", forJob(a.sendAction))
}

// advertiseRefs answers the first request of git's fetch.
func (a *API) advertiseRefs(c *call, lease store.Lease) error {
	if c.query("service") != "git-upload-pack" {
		return usererr.Forbidden.Errorf("a job may only fetch")
	}
	mirror, err := a.Mirrors.ForJob(c.ctx, lease)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
	return a.endStream(c, mirror.Serve(c.ctx, c.r.Header.Get("Git-Protocol"), nil, c.w))
}

// uploadPack answers the later requests of git's fetch.
func (a *API) uploadPack(c *call, lease store.Lease) error {
	request, err := c.readGitRequest()
	if err != nil {
		return err
	}
	mirror, err := a.Mirrors.ForJob(c.ctx, lease)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
	return a.endStream(c, mirror.Serve(c.ctx, c.r.Header.Get("Git-Protocol"), bytes.NewReader(request), c.w))
}

func (c *call) readGitRequest() ([]byte, error) {
	var body io.Reader = c.r.Body
	if c.r.Header.Get("Content-Encoding") == "gzip" {
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return nil, usererr.Malformed.Errorf("the request is not in gzip, as its header says")
		}
		body = unzipped
	}
	request, err := io.ReadAll(io.LimitReader(body, maxGitRequest+1))
	if len(request) > maxGitRequest {
		return nil, usererr.TooLarge.Errorf("a request of git may have %d MiB", maxGitRequest>>20)
	}
	// A request starts with the length of its first line, which is short, in four hexadecimal digits.
	if err != nil || !bytes.HasPrefix(request, []byte("00")) {
		return nil, usererr.Malformed.Errorf("the request is not in git's protocol")
	}
	return request, nil
}

func (a *API) sendAction(c *call, lease store.Lease) error {
	dir, err := a.Mirrors.Pinned(c.ctx, lease, c.path("owner")+"/"+c.path("name"), c.path("commit"))
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/x-tar")
	return a.endStream(c, filetree.Pack(c.w, dir, nil))
}
