package api

import (
	"baton/internal/base/usererr"
	"baton/internal/storage/toolkit"
	"context"
	"errors"
	"net/http"
	"os"
	"strconv"
)

// Problem is the body of an error, as GitHub has it.
type Problem struct {
	Message string `json:"message"`
	Status  string `json:"status"`
}

// StatusOf returns the HTTP status of an error.
func StatusOf(err error) int {
	switch usererr.KindOf(err) {
	case usererr.Malformed:
		return http.StatusBadRequest
	case usererr.Invalid:
		return http.StatusUnprocessableEntity
	case usererr.TooLarge:
		return http.StatusRequestEntityTooLarge
	case usererr.Unauthenticated:
		return http.StatusUnauthorized
	case usererr.Forbidden:
		return http.StatusForbidden
	case usererr.NotFound:
		return http.StatusNotFound
	case usererr.Conflict:
		return http.StatusConflict
	default:
		return http.StatusInternalServerError
	}
}

// publicMessage returns what the caller may be told of an error. If the error is the server's own, it goes to the log instead.
func (a *API) publicMessage(ctx context.Context, route string, err error) string {
	if usererr.KindOf(err) != usererr.None {
		return err.Error()
	}
	if ctx.Err() == nil {
		a.Log.Error("request failed", "route", route, "error", err)
	}
	return "the server failed; its log says why"
}

func (a *API) writeError(w http.ResponseWriter, r *http.Request, err error) {
	status := StatusOf(err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	message := a.publicMessage(r.Context(), r.Method+" "+r.URL.Path, err)
	toolkit.WriteJSON(w, status, Problem{Message: message, Status: strconv.Itoa(status)})
}

// endStream ends a body that has begun. After a failure it cuts the connection, so that a part cannot pass for the whole.
func (a *API) endStream(c *call, failure error) error {
	if failure != nil {
		if !errors.Is(failure, os.ErrDeadlineExceeded) { // A peer that was dropped is in the log already.
			a.publicMessage(c.ctx, c.r.URL.Path, failure) // It is too late to tell the caller, but this logs the failure.
		}
		panic(http.ErrAbortHandler) //nolint:forbidigo // This is net/http's way to cut a connection.
	}
	return nil
}
