package daemon

import (
	"baton/internal/base/notify"
	"baton/internal/engine/result"
	"baton/internal/protocol/rpc"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
)

const (
	// gathering is how long lines and steps are collected for one report. A short job then needs only one.
	gathering     = 100 * time.Millisecond
	reportTimeout = 30 * time.Second
)

// upload sends a job's log and state until the server has its result, or takes no more.
func (d *Daemon) upload(l *lease) {
	ctx, giveUp := context.WithCancel(l.valid)
	defer giveUp()
	stopWatching := context.AfterFunc(d.lifetime, func() {
		select {
		case <-l.ended:
			notify.Sleep(ctx, lastWords)
		case <-time.After(time.Minute): // The job has a process that will not die.
		}
		giveUp()
	})
	defer stopWatching()

	var (
		// The server has the log up to offset, and the state as of the version sent.
		offset int64
		sent   int
		// rejection is set once the server has refused a report as invalid.
		rejection error
		failures  int
	)
	for caughtUp := true; ctx.Err() == nil; {
		if caughtUp && !l.await(ctx) {
			continue
		}
		request, version, complete, err := l.nextReport(offset, sent)
		if rejection != nil {
			err = rejection
		}
		if err != nil {
			request = d.brokenReport(l, offset, err)
		}

		answer, err := d.report(ctx, request)
		switch code := connect.CodeOf(err); {
		case err == nil && answer.Ended, code == connect.CodeFailedPrecondition, code == connect.CodePermissionDenied:
			return
		case err == nil:
			caughtUp = complete && answer.LogSize == offset+int64(len(request.Log))
			offset = answer.LogSize
			failures = 0
			if caughtUp {
				sent = version
			}
			l.spool.acknowledge(offset)
		default:
			if code == connect.CodeInvalidArgument {
				rejection = err
			}
			failures++
			caughtUp = false
			notify.Sleep(ctx, pause(failures))
		}
	}
}

// await reports whether there is something to send.
func (l *lease) await(ctx context.Context) bool {
	if !l.news.Raised(ctx, time.Hour) {
		return false
	}
	select {
	case <-l.ended:
	case <-time.After(gathering):
	}
	return true
}

func (d *Daemon) report(ctx context.Context, request *rpc.ReportRequest) (*rpc.ReportResponse, error) {
	ctx, done := context.WithTimeout(ctx, reportTimeout)
	defer done()
	return d.server.Report(ctx, request)
}

// nextReport returns the next piece of the log, and reports whether that completes it so far.
// It adds the job's state if that is newer than the version sent, but a result only after all of the log.
func (l *lease) nextReport(offset int64, sent int) (request *rpc.ReportRequest, version int, complete bool, err error) {
	l.mu.Lock()
	state := l.state
	version = l.version
	unhealthy := l.unhealthy
	state.Steps = slices.Clone(state.Steps)
	sketch := l.sketch
	l.mu.Unlock()
	request = &rpc.ReportRequest{Lease: l.id, LogOffset: offset, Unhealthy: strings.ToValidUTF8(unhealthy, "?")}
	request.Log, complete, err = l.spool.read(offset)
	if err == nil && version != sent && (complete || state.Conclusion == "") {
		request.Job, err = json.Marshal(state)
	}
	if request.Job != nil && state.Conclusion == result.Success {
		request.Sketch = sketch
	}
	if len(request.Job) > rpc.MaxMessage/2 {
		for i := range state.Steps {
			state.Steps[i].Summary = ""
		}
		state.Notices = append(slices.Clip(state.Notices), "The step summaries were too large to keep.")
		request.Job, err = json.Marshal(state)
	}
	if len(request.Job) > rpc.MaxMessage/2 {
		err = fmt.Errorf("its result is larger than the limit of %d MiB", rpc.MaxMessage/2>>20)
	}
	return request, version, complete, err
}

// brokenReport ends a job whose log or result cannot be delivered, so that it does not hold its lease for ever.
func (d *Daemon) brokenReport(l *lease, offset int64, reason error) *rpc.ReportRequest {
	fault := &result.Fault{
		Cause:   result.CauseExecutor,
		Message: fmt.Sprintf("The runner '%s' cannot report the job: %v", d.config.Name, reason),
	}
	l.kill(fault)
	l.spool.discard()
	<-l.ended
	outcome, _ := json.Marshal(result.Job{Conclusion: result.Failure, Fault: fault}) // Plain data cannot fail.
	return &rpc.ReportRequest{Lease: l.id, LogOffset: offset, Job: outcome}
}

// uploadLeftover sends what a killed runner had spooled, as far as the server takes it.
func (d *Daemon) uploadLeftover(ctx context.Context, path string) {
	id, err := strconv.ParseInt(filepath.Base(path), 10, 64)
	if err != nil {
		return
	}
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return
	}
	s := &spool{file: file, filed: info.Size(), size: info.Size()}
	request := &rpc.ReportRequest{Lease: id}
	for {
		answer, err := d.report(ctx, request)
		if err != nil {
			return
		}
		request.LogOffset = answer.LogSize
		request.Log, _, _ = s.read(answer.LogSize)
		if len(request.Log) == 0 { // That is the end, or a last line that was cut short.
			return
		}
	}
}
