package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"baton/internal/server/stall"
	"bufio"
	"io"
	"net/http"
	"strconv"
	"time"
)

// This file has the routes with which a run is viewed and followed.

const (
	// maxWait is how long a request waits for a change of a run.
	maxWait = 2 * time.Second
	// streamBuffer is how much of a stream of JSON is written at once.
	streamBuffer = 32 << 10
)

// awaitChange calls answer, which reports whether it had something to say. If it had not, it is called once more after a
// change of the run, or after maxWait. That call is the last, and must answer.
func (a *API) awaitChange(c *call, answer func(attempt store.Run, isLast bool) (bool, error)) error {
	id, err := c.id("run")
	if err != nil {
		return err
	}
	changed, stop := a.RunChanges.Watch(id)
	defer stop()

	for isLast := false; ; isLast = true {
		attempt, err := a.runOf(c)
		if err != nil {
			return err
		}
		if answered, err := answer(attempt, isLast); answered || err != nil {
			return err
		}
		changed.Raised(c.ctx, maxWait)
	}
}

// viewRun answers with a whole run, or with its outline. If the caller has that already, it first waits a while for a change.
func (a *API) viewRun(c *call) error {
	view := c.query("view")
	if view != "" && view != "outline" {
		return usererr.Invalid.Errorf("'view' can only be 'outline'")
	}
	known := c.r.Header.Get("If-None-Match")
	read := a.Runs.Outline
	if known != "" && view == "" {
		read = a.Runs.RecentOutlineForWhole
	} else if known != "" {
		read = a.Runs.RecentOutline
	}

	return a.awaitChange(c, func(attempt store.Run, isLast bool) (bool, error) {
		outline, err := read(c.ctx, attempt)
		if err != nil {
			return false, err
		}
		tag := strconv.Quote(outline.Tag)
		c.w.Header().Set("ETag", tag)
		switch {
		case tag != known:
			return true, a.sendRun(c, outline, view == "")
		case isLast:
			return true, c.reply(http.StatusNotModified, nil)
		default:
			return false, nil
		}
	})
}

func (a *API) sendRun(c *call, outline *query.Outline, whole bool) error {
	stall.Hold(c.ctx, outline, outline.Size())
	if !whole {
		return a.streamJSON(c, outline.Encode)
	}
	return a.streamJSON(c, func(w io.Writer) error { return a.Runs.EncodeWhole(c.ctx, w, outline) })
}

// listChanges answers with the jobs that have changed since a cursor. If there are none, it first waits a while.
func (a *API) listChanges(c *call) error {
	cursor, err := c.number("cursor")
	if err != nil {
		return err
	}
	return a.awaitChange(c, func(attempt store.Run, isLast bool) (bool, error) {
		changes, err := a.Runs.Changes(c.ctx, attempt, int64(cursor))
		if err != nil {
			return false, err
		}
		if changes.Cursor == int64(cursor) && attempt.Status != store.Completed && !isLast {
			return false, nil
		}
		return true, c.ok(changes)
	})
}

// streamJSON answers with JSON that a function writes piece by piece.
func (a *API) streamJSON(c *call, encode func(io.Writer) error) error {
	c.w.Header().Set("Content-Type", "application/json")
	buffer := bufio.NewWriterSize(c.w, streamBuffer)
	if err := encode(buffer); err != nil {
		return a.endStream(c, err)
	}
	return a.endStream(c, buffer.Flush())
}
