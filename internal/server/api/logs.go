package api

import (
	"archive/zip"
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/server/runs/store"
	"baton/internal/storage/jobtoken"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf16"
)

const plainText = "text/plain; charset=utf-8"

// registerDownloads adds the routes that GitHub's redirect to, which need a signed URL and no token.
func (a *API) registerDownloads(mux *http.ServeMux) {
	for pattern, handle := range map[string]func(*call) error{
		"GET /downloads/jobs/{job}/log.txt":            (*call).downloadJobLog,
		"GET /downloads/runs/{run}/{attempt}/logs.zip": (*call).downloadRunLogs,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			err := usererr.Forbidden.Errorf("the URL is not signed for this, or is over a minute old")
			if a.Authority.Signed(r, jobtoken.Download) {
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
// Where each is set, it gives the writer for each run of lines that belong to one step.
func (c *call) writeLog(w io.Writer, leases []store.Lease, each func(step int) (io.Writer, error)) error {
	if len(leases) == 0 {
		return nil
	}
	var out []byte
	step := -1
	flush := func() (err error) {
		if len(out) > 0 {
			_, err = w.Write(out)
		}
		out = out[:0]
		return err
	}
	return c.Logs.Read(c.ctx, leases[len(leases)-1].Log(), 0, func(block []byte) (err error) {
		for line := range bytes.Lines(block) {
			// A file of a zip cannot be taken up again, so a background step's lines stay where they were printed.
			if each != nil && logs.StepOf(line) > step {
				step, err = logs.StepOf(line), flush()
				if err == nil {
					w, err = each(step)
				}
			}
			out = logs.AppendWithoutStep(out, line)
			if err != nil {
				return err
			}
		}
		return flush()
	})
}

// fileName is a job's name as gh expects it in the zip.
func fileName(name string) string {
	const maxUnits = 90
	units := utf16.Encode([]rune(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || strings.ContainsRune(`/\:`, r) {
			return -1
		}
		return r
	}, name)))
	name = strings.TrimSpace(string(utf16.Decode(units[:min(len(units), maxUnits)])))
	if strings.Trim(name, ".") == "" {
		return "job"
	}
	return name
}

func (c *call) downloadJobLog() error {
	_, job, err := c.job()
	leases, leasesErr := job.Attempts(c.ctx, c.DB)
	if err = cmp.Or(err, leasesErr); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", plainText)
	return c.stream(c.writeLog(c.w, leases, nil))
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
	create := func(format string, args ...any) (io.Writer, error) {
		return archive.CreateHeader(&zip.FileHeader{
			Name:     fmt.Sprintf(format, args...),
			Method:   zip.Deflate,
			Modified: run.Updated.Time,
		})
	}
	for i, job := range jobs {
		tries := leases[job.OriginID]
		name := fileName(job.Facts.Name)
		if len(tries) == 0 || err != nil {
			continue
		}
		var whole io.Writer
		whole, err = create("%d_%s.txt", i, strings.Map(portable, name))
		if err == nil {
			err = c.writeLog(whole, tries, nil)
		}
		if steps := tries[len(tries)-1].Result.Steps; err == nil && c.byStep() {
			err = c.writeLog(nil, tries, func(step int) (io.Writer, error) {
				if step < 1 || step > len(steps) {
					return create("%s/%d_Set up job.txt", name, step)
				}
				return create("%s/%d_%s.txt", name, step, strings.Map(portable, fileName(steps[step-1].Name)))
			})
		}
	}
	if err == nil {
		err = archive.Close()
	}
	return c.stream(err)
}

// portable drops what Windows refuses in a name.
func portable(r rune) rune {
	if strings.ContainsRune(`*?"<>|`, r) {
		return -1
	}
	return r
}

// byStep adds GitHub's folder for each job, by which gh names the step of each line. Others would only get every line twice.
func (c *call) byStep() bool { return strings.HasPrefix(c.r.UserAgent(), "GitHub CLI") }

// readLog serves the log of one attempt at a job as it is stored, from an offset to its present end.
func (c *call) readLog() error {
	_, job, jobErr := c.job()
	attempt, attemptErr := c.number("attempt")
	offset, offsetErr := c.number("offset")
	leases, err := job.Attempts(c.ctx, c.DB)
	err = cmp.Or(jobErr, attemptErr, offsetErr, err)
	switch {
	case err != nil:
		return err
	case attempt > len(leases):
		return usererr.NotFound.Errorf("job %d has had %d attempts", job.ID, len(leases))
	}
	c.w.Header().Set("Content-Type", plainText)
	if len(leases) == 0 {
		return nil
	}
	return c.stream(c.Logs.Read(c.ctx, leases[cmp.Or(attempt, len(leases))-1].Log(), int64(offset), func(block []byte) error {
		_, err := c.w.Write(block)
		return err
	}))
}
