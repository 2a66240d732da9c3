package api

import (
	"baton/internal/base/jsonscan"
	"baton/internal/base/textfile"
	"baton/internal/base/usererr"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/storage/jobtoken"
	"baton/internal/storage/toolkit"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Limits on a request with JSON.
const (
	maxBody     = 1 << 20
	bodyTimeout = 30 * time.Second
	// maxBodyValues is more than the largest client_payload can have.
	maxBodyValues = 50_000
)

// call is one request and its answer.
type call struct {
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context

	// The other fields are set only on a route that needs a person's token.
	route  Route
	caller access.Caller
	// repository is set if the route names one.
	repository repos.Repository
	// target is what the audit log says was acted on.
	target string
	// beforeSuccess is called just before reply answers.
	beforeSuccess func()
}

// actor returns the caller's name in runs, reviews and the audit log.
func (c *call) actor() string { return c.caller.Token.Name }

// site returns the URL by which the caller knows this server.
func (c *call) site() githubjson.Site { return githubjson.Site(jobtoken.Origin(c.r)) }

// path returns a named part of the request's path, or "" if the route has no such part.
func (c *call) path(name string) string { return c.r.PathValue(name) }

// query returns a parameter of the request's query, or "".
func (c *call) query(name string) string { return c.r.URL.Query().Get(name) }

// id reads a number in the path. Anything else there names nothing.
func (c *call) id(name string) (int64, error) {
	id, err := strconv.ParseInt(c.path(name), 10, 64)
	if err != nil {
		return 0, usererr.NotFound.Errorf("there is no %s '%.40s'", name, c.path(name))
	}
	return id, nil
}

// number reads a number in the query. One that is absent is 0.
func (c *call) number(name string) (int, error) {
	const bits = 40 // So no sum or product of a page's size and number can overflow.
	n, err := strconv.ParseUint(cmp.Or(c.query(name), "0"), 10, bits)
	if err != nil {
		return 0, usererr.Invalid.Errorf("'%s' must be a whole number", name)
	}
	return int(n), nil
}

// read decodes the body, which may be empty. Baton's own routes refuse members that they do not know.
func (c *call) read(into any) error {
	text, err := c.readBody()
	if err != nil {
		return err
	}
	const notJSON = "the request is not the expected JSON: %.200s"
	if jsonscan.Values([]byte(text)) > maxBodyValues {
		if !json.Valid([]byte(text)) {
			return usererr.Malformed.Errorf(notJSON, "its syntax is wrong, or it is nested too deep")
		}
		return usererr.TooLarge.Errorf("a request may have %d JSON values", maxBodyValues)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if strings.Contains(c.route.Pattern, v1) {
		decoder.DisallowUnknownFields()
	}

	err = decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		member := cmp.Or(wrong.Field, "the body")
		return usererr.Invalid.Errorf("in the request's JSON, '%s' cannot be this %s", member, strings.Fields(wrong.Value)[0])
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return usererr.Malformed.Errorf(notJSON, strings.TrimPrefix(err.Error(), "json: "))
	case decoder.More():
		return usererr.Malformed.Errorf(notJSON, "there is more after its end")
	}
	return nil
}

func (c *call) readBody() (string, error) {
	tooLarge := usererr.TooLarge.Errorf("a request may have %d MiB", maxBody>>20)
	if c.r.ContentLength > maxBody {
		return "", tooLarge
	}
	c.setReadDeadline(time.Now().Add(bodyTimeout))
	text, err := textfile.Prefix(c.r.Body, maxBody+1)
	if err != nil {
		return "", usererr.Malformed.Errorf("the request's body did not arrive whole within %v", bodyTimeout)
	}
	if len(text) > maxBody {
		return "", tooLarge
	}
	c.setReadDeadline(time.Time{})
	return text, nil
}

func (c *call) setReadDeadline(deadline time.Time) {
	_ = http.NewResponseController(c.w).SetReadDeadline(deadline) // It fails only for a request that has no connection.
}

// reply answers with JSON, or with nothing for a nil body. It returns nil, so that a handler can end with it.
func (c *call) reply(status int, body any) error {
	c.beforeSuccess()
	if body == nil {
		c.w.WriteHeader(status)
	} else {
		toolkit.WriteJSON(c.w, status, body)
	}
	return nil
}

func (c *call) ok(body any) error { return c.reply(http.StatusOK, body) }

func (c *call) noContent() error { return c.reply(http.StatusNoContent, nil) }

// emptyObject is the body with which GitHub answers some changes.
type emptyObject struct{}
