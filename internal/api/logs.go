package api

import (
	"archive/zip"
	"baton/internal/auth"
	"baton/internal/ledger"
	"baton/internal/logs"
	"baton/internal/refusal"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode"
)

const plainText = "text/plain; charset=utf-8"

// registerDownloads adds the routes that GitHub's redirect to, which need a signed URL and no token.
func (a *API) registerDownloads(mux *http.ServeMux) {
	for pattern, handle := range map[string]func(*call) error{
		"GET /downloads/jobs/{job}/log.txt":            (*call).downloadJobLog,
		"GET /downloads/runs/{run}/{attempt}/logs.zip": (*call).downloadRunLogs,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			err := refusal.Forbidden.Errorf("the URL is not signed for this, or is over a minute old")
			if a.Authority.Signed(r, auth.Download) {
				err = handle(&call{API: a, w: w, r: r, ctx: r.Context()})
			}
			if err != nil {
				a.writeError(w, r, err)
			}
		})
	}
}

func (c *call) redirect(path string, err error) error {
	if err == nil {
		http.Redirect(c.w, c.r, c.Authority.SignDownload(c.r, path), http.StatusFound)
	}
	return err
}

// stream ends a body that has begun. After a failure it cuts the connection, so that a part cannot pass for the whole.
func (c *call) stream(err error) error {
	if err != nil {
		c.public(c.ctx, c.r.Pattern, err)
		panic(http.ErrAbortHandler) //nolint:forbidigo // net/http's way to do that
	}
	return nil
}

func (c *call) redirectToJobLog() error {
	_, job, err := c.job()
	return c.redirect(fmt.Sprintf("/downloads/jobs/%d/log.txt", job.ID), err)
}

func (c *call) redirectToRunLogs() error {
	run, err := c.run()
	return c.redirect(fmt.Sprintf("/downloads/runs/%d/%d/logs.zip", run.ID, run.Attempt), err)
}

// writeLog writes the log of the last lease as GitHub has it: without the number of each line's step.
func (c *call) writeLog(w io.Writer, leases []ledger.Lease) error {
	if len(leases) == 0 {
		return nil
	}
	var out []byte
	return c.Logs.Read(c.ctx, leases[len(leases)-1].Log(), 0, func(block []byte) error {
		out = out[:0]
		for line := range bytes.Lines(block) {
			out = logs.AppendWithoutStep(out, line)
		}
		_, err := w.Write(out)
		return err
	})
}

func (c *call) downloadJobLog() error {
	_, job, err := c.job()
	leases, leasesErr := job.Attempts(c.ctx, c.DB)
	if err = cmp.Or(err, leasesErr); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", plainText)
	return c.stream(c.writeLog(c.w, leases))
}

func (c *call) downloadRunLogs() error {
	run, runErr := c.run()
	jobs, jobsErr := run.Jobs(c.ctx, c.DB)
	leases, err := run.Attempts(c.ctx, c.DB)
	if err = cmp.Or(runErr, jobsErr, err); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/zip")
	archive := zip.NewWriter(c.w)
	for i, job := range jobs {
		name := strings.Map(func(r rune) rune {
			if unicode.IsControl(r) || strings.ContainsRune(`/\:*?"<>|`, r) {
				return -1
			}
			return r
		}, job.Facts.Name)
		if len(leases[job.OriginID]) > 0 && err == nil {
			var file io.Writer
			if file, err = archive.CreateHeader(&zip.FileHeader{Name: fmt.Sprintf("%d_%.90s.txt", i, name), Method: zip.Deflate, Modified: run.Updated.Time}); err == nil {
				err = c.writeLog(file, leases[job.OriginID])
			}
		}
	}
	if err == nil {
		err = archive.Close()
	}
	return c.stream(err)
}

// readLog serves the log of one attempt at a job as it is stored, from an offset to its present end.
func (c *call) readLog() error {
	_, job, jobErr := c.job()
	attempt, attemptErr := c.number("attempt")
	offset, offsetErr := c.number("offset")
	leases, err := job.Attempts(c.ctx, c.DB)
	switch err = cmp.Or(jobErr, attemptErr, offsetErr, err); {
	case err != nil:
		return err
	case attempt > len(leases):
		return refusal.NotFound.Errorf("job %d has had %d attempts", job.ID, len(leases))
	}
	if c.w.Header().Set("Content-Type", plainText); len(leases) == 0 {
		return nil
	}
	return c.stream(c.Logs.Read(c.ctx, leases[cmp.Or(attempt, len(leases))-1].Log(), int64(offset), func(block []byte) error {
		_, err := c.w.Write(block)
		return err
	}))
}
