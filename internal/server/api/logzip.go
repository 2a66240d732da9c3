package api

import (
	"archive/zip"
	"baton/internal/base/logs"
	"baton/internal/engine/result"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/server/stall"
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
)

// compressorSize is roughly the memory of a zip's compressor.
const compressorSize = 1 << 20

// downloadRunLogs serves the logs of an attempt's jobs in a zip file, laid out as GitHub's is.
func (a *API) downloadRunLogs(c *call) error {
	run, err := a.runOf(c)
	if err != nil {
		return err
	}

	c.w.Header().Set("Content-Type", "application/zip")
	// gh names the step of each line by GitHub's folder for each job. Other clients would only get every line twice.
	bySteps := strings.HasPrefix(c.r.UserAgent(), "GitHub CLI")
	z := logZip{writer: zip.NewWriter(c.w), modified: run.Updated.Time}
	stall.Hold(c.ctx, z.writer, compressorSize)
	return a.endStream(c, a.writeLogZip(c.ctx, z, run, bySteps))
}

type logZip struct {
	writer   *zip.Writer
	modified time.Time
}

func (z logZip) create(name string) (io.Writer, error) {
	return z.writer.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: z.modified})
}

func (a *API) writeLogZip(ctx context.Context, z logZip, run store.Run, bySteps bool) error {
	number := -1
	err := a.Runs.EachJob(ctx, run, func(job query.Job) error {
		number++
		if len(job.Tries) == 0 {
			return nil
		}
		try := job.Tries[len(job.Tries)-1]
		name := nameInZip(job.Row.Facts.Name)
		whole, err := z.create(fmt.Sprintf("%d_%s.txt", number, portable(name)))
		if err != nil {
			return err
		}
		if err := a.Runs.WriteLog(ctx, whole, try); err != nil || !bySteps {
			return err
		}
		return a.writeStepLogs(ctx, z, name, try)
	})
	if err != nil {
		return err
	}
	return z.writer.Close()
}

// writeStepLogs writes the log of a try into a folder, with a file for each step.
func (a *API) writeStepLogs(ctx context.Context, z logZip, folder string, try store.Lease) error {
	file := bufio.NewWriter(io.Discard)
	current := -1
	var stripper logs.Stripper
	err := a.Runs.StreamLog(ctx, try, 0, func(block []byte) error {
		for line := range bytes.Lines(block) {
			// A file of a zip cannot be taken up again, so a background step's lines stay where they were printed.
			if step := logs.StepOf(line); step > current && !stripper.WithinLine {
				current = step
				if err := file.Flush(); err != nil {
					return err
				}
				next, err := z.create(fmt.Sprintf("%s/%d_%s.txt", folder, step, stepNameInZip(try.Result.Steps, step)))
				if err != nil {
					return err
				}
				file.Reset(next)
			}
			if err := stripper.Write(file, line); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return file.Flush()
}

func stepNameInZip(steps []result.Step, number int) string {
	if number < 1 || number > len(steps) {
		return "Set up job"
	}
	return portable(nameInZip(steps[number-1].Name))
}

// nameInZip returns the name of a job or a step as gh expects it in the zip.
func nameInZip(name string) string {
	const maxUTF16Units = 90
	name = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || strings.ContainsRune(`/\:`, r) {
			return -1
		}
		return r
	}, name)
	units := utf16.Encode([]rune(name))
	name = strings.TrimSpace(string(utf16.Decode(units[:min(len(units), maxUTF16Units)])))
	if strings.Trim(name, ".") == "" {
		return "job"
	}
	return name
}

// portable drops the characters that Windows refuses in a file's name.
func portable(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(`*?"<>|`, r) {
			return -1
		}
		return r
	}, name)
}
