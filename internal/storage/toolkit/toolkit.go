// Package toolkit holds what the artifact and cache services share: JSON calls under
// a job's token, in Twirp's manner, and Azure's block blob protocol under signed URLs.
package toolkit

import (
	"baton/internal/base/filetree"
	"baton/internal/storage/blob"
	"baton/internal/storage/jobtoken"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// TwirpPrefix starts the path of each method of GitHub's results services.
const TwirpPrefix = "/twirp/github.actions.results.api.v1."

const maxRequest = 1 << 20

// Error is an answer other than success.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error.
func Errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// WriteError answers in a form that every client reads: Twirp's has `msg`, the older cache's `message`.
func WriteError(w http.ResponseWriter, err error) {
	status := statusOf(err)
	WriteJSON(w, status, map[string]string{"code": twirpCode(status), "msg": err.Error(), "message": err.Error()})
}

func statusOf(err error) int {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Status
	}
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, blob.ErrIncomplete):
		return http.StatusBadRequest
	case filetree.IsFull(err):
		return http.StatusInsufficientStorage // Clients do not retry this one.
	default:
		return http.StatusInternalServerError
	}
}

func twirpCode(status int) string {
	switch status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		return "invalid_argument"
	case http.StatusUnauthorized:
		return "unauthenticated"
	case http.StatusForbidden:
		return "permission_denied"
	case http.StatusNotFound:
		return "not_found"
	case http.StatusConflict:
		return "already_exists"
	default:
		return "internal"
	}
}

// WriteJSON answers with a JSON body.
func WriteJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}

// Call is a request from a job.
type Call struct {
	Request *http.Request
	Job     jobtoken.Job
}

// Authenticated serves requests that bear a job's token.
func Authenticated(authority *jobtoken.Authority, serve func(http.ResponseWriter, Call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		job, ok := authority.Authenticate(r)
		if !ok {
			WriteError(w, Errorf(http.StatusUnauthorized, "this needs the token of a running job"))
			return
		}
		if err := serve(w, Call{Request: r, Job: job}); err != nil {
			WriteError(w, err)
		}
	}
}

// Method serves a call with JSON in and out.
func Method[In, Out any](authority *jobtoken.Authority, serve func(Call, In) (Out, error)) http.HandlerFunc {
	return Authenticated(authority, func(w http.ResponseWriter, call Call) error {
		body, err := io.ReadAll(http.MaxBytesReader(w, call.Request.Body, maxRequest))
		if err != nil {
			return err
		}
		var in In
		if err := json.Unmarshal(body, &in); err != nil {
			return Errorf(http.StatusBadRequest, "the request is not the expected JSON: %v", err)
		}
		out, err := serve(call, in)
		if err != nil {
			return err
		}
		WriteJSON(w, http.StatusOK, out)
		return nil
	})
}

// Int64 is written as a string, as protobuf's JSON has it, and read in either form.
type Int64 int64

// MarshalJSON implements json.Marshaler.
func (n Int64) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, `"%d"`, int64(n)), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (n *Int64) UnmarshalJSON(data []byte) error {
	parsed, err := strconv.ParseInt(strings.Trim(string(data), `"`), 10, 64)
	if err != nil {
		return err
	}
	*n = Int64(parsed)
	return nil
}
