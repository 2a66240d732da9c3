package api

import (
	"baton/internal/base/usererr"
	"baton/internal/storage/jobtoken"
	"cmp"
	"fmt"
	"net/http"
)

const plainText = "text/plain; charset=utf-8"

// registerDownloads adds the routes to which GitHub's routes for logs redirect. They need a signed URL, and no token.
func (a *API) registerDownloads(mux *http.ServeMux) {
	signed := func(handle func(*call) error) http.Handler {
		return a.withoutToken(func(c *call) error {
			if !a.Authority.Signed(c.r, jobtoken.Download) {
				return usererr.Forbidden.Errorf("the URL is not signed for this, or is over a minute old")
			}
			return handle(c)
		})
	}
	mux.Handle("GET /downloads/jobs/{job}/log.txt", signed(a.downloadJobLog))
	mux.Handle("GET /downloads/runs/{run}/{attempt}/logs.zip", signed(a.downloadRunLogs))
}

// redirectToDownload sends the caller to a signed URL for a path.
func (a *API) redirectToDownload(c *call, path string) error {
	http.Redirect(c.w, c.r, a.Authority.SignDownload(c.r, path), http.StatusFound)
	return nil
}

func (a *API) redirectToJobLog(c *call) error {
	job, err := a.jobForLogs(c)
	if err != nil {
		return err
	}
	return a.redirectToDownload(c, fmt.Sprintf("/downloads/jobs/%d/log.txt", job.Row.ID))
}

func (a *API) redirectToRunLogs(c *call) error {
	run, err := a.runOf(c)
	if err != nil {
		return err
	}
	return a.redirectToDownload(c, fmt.Sprintf("/downloads/runs/%d/%d/logs.zip", run.ID, run.Attempt))
}

func (a *API) downloadJobLog(c *call) error {
	job, err := a.jobForLogs(c)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", plainText)
	if len(job.Tries) == 0 {
		return nil
	}
	return a.endStream(c, a.Runs.WriteLog(c.ctx, c.w, job.Tries[len(job.Tries)-1]))
}

// readLog serves the log of one try as it is stored, from an offset to its present end.
// The parameter that chooses the try is called "attempt". Without it, the try is the last.
func (a *API) readLog(c *call) error {
	job, err := a.jobForLogs(c)
	if err != nil {
		return err
	}
	number, err := c.number("attempt")
	if err != nil {
		return err
	}
	offset, err := c.number("offset")
	if err != nil {
		return err
	}
	if number > len(job.Tries) {
		return usererr.NotFound.Errorf("job %d has had %d attempts", job.Row.ID, len(job.Tries))
	}

	c.w.Header().Set("Content-Type", plainText)
	if len(job.Tries) == 0 {
		return nil
	}
	try := job.Tries[cmp.Or(number, len(job.Tries))-1]
	return a.endStream(c, a.Runs.StreamLog(c.ctx, try, int64(offset), func(block []byte) error {
		_, err := c.w.Write(block)
		return err
	}))
}
