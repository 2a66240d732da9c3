package restclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// The prefixes of Baton's own routes, and of GitHub's.
const (
	V1 = "/api/baton/v1"
	V3 = "/api/v3"
)

// Error is a request that did not succeed.
type Error struct {
	// Status is 0 if there was no answer.
	Status  int    `json:"-"`
	Message string `json:"message"`
	// Passing says that the same request may succeed later.
	Passing bool `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// Passing reports whether an error is worth waiting out.
func Passing(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Passing
}

// Escape makes a name one segment of a path.
func Escape(name string) string {
	if strings.Trim(name, ".") == "" {
		return strings.ReplaceAll(name, ".", "%2E")
	}
	return url.PathEscape(name)
}

func (e Endpoint) unreachable(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	advice := Misconfigured(err)
	return &Error{
		Message: fmt.Sprintf("cannot reach the server at %s: %v; %s", e.URL, err, cmp.Or(advice, "is it running, and is BATON_SERVER right?")),
		Passing: advice == "",
	}
}

// send returns an answer with a status below 400, whose body the caller must close.
func (e Endpoint) send(ctx context.Context, method, path string, in any, header http.Header) (*http.Response, error) {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, e.URL+path, &body)
	if err != nil {
		return nil, err
	}
	request.Header = header
	request.Header.Set("Authorization", "Bearer "+e.Token)
	response, err := (&http.Client{Transport: e.Transport}).Do(request)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), e.unreachable(err))
	} else if response.StatusCode < http.StatusBadRequest {
		return response, nil
	}
	defer response.Body.Close()
	failure := &Error{Status: response.StatusCode, Passing: response.StatusCode >= http.StatusInternalServerError}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if json.Unmarshal(text, failure) != nil || failure.Message == "" {
		failure.Message = fmt.Sprintf("%s answered %s: %.200s", e.URL, response.Status, bytes.TrimSpace(text))
	}
	return nil, failure
}

func (e Endpoint) decode(response *http.Response, out any) error {
	if out == nil || response.StatusCode == http.StatusNotModified {
		return nil
	}
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return e.unreachable(err)
	} else if json.Unmarshal(text, out) != nil {
		return &Error{
			Status:  response.StatusCode,
			Message: e.URL + " does not answer as a Baton server does; is BATON_SERVER right?",
		}
	}
	return nil
}

// Call sends in as JSON, and reads the answer into out. Either may be nil.
func (e Endpoint) Call(ctx context.Context, method, path string, in, out any) error {
	response, err := e.send(ctx, method, path, in, http.Header{"Content-Type": {"application/json"}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return e.decode(response, out)
}

// Get reads one thing.
func Get[T any](ctx context.Context, e Endpoint, path string) (thing T, err error) {
	err = e.Call(ctx, http.MethodGet, path, nil, &thing)
	return thing, err
}

// Await is Get for a thing that changes. Given the tag of its last answer, it waits a while for a change, and returns nil if none came.
func Await[T any](ctx context.Context, e Endpoint, path, tag string) (thing *T, newTag string, err error) {
	response, err := e.send(ctx, http.MethodGet, path, nil, http.Header{"If-None-Match": {tag}})
	if err != nil {
		return nil, tag, err
	}
	defer response.Body.Close()
	if err := e.decode(response, &thing); err != nil {
		return nil, tag, err
	}
	return thing, response.Header.Get("ETag"), nil
}

// List reads a list's pages until it has limit things or, with 0, all.
func List[T any](ctx context.Context, e Endpoint, path, name string, query url.Values, limit int) ([]T, error) {
	const perPage = 100
	all := []T{}
	for page := 1; ; page++ {
		members, err := Get[map[string]json.RawMessage](ctx, e, fmt.Sprintf("%s?per_page=%d&page=%d&%s", path, perPage, page, query.Encode()))
		var things []T
		if err == nil {
			err = json.Unmarshal(members[name], &things)
		}
		all = append(all, things...)
		if limit > 0 && len(all) >= limit {
			return all[:limit], err
		} else if len(things) < perPage {
			return all, err
		}
	}
}

// ReadLog passes on one attempt's log from an offset to its present end, in blocks of whole lines. It returns the offset that it has reached.
func (e Endpoint) ReadLog(ctx context.Context, job int64, attempt int, offset int64, emit func(block []byte)) (int64, error) {
	response, err := e.send(ctx, http.MethodGet, fmt.Sprintf("%s/jobs/%d/log?attempt=%d&offset=%d", V1, job, attempt, offset), nil, http.Header{})
	if err != nil {
		return offset, err
	}
	defer response.Body.Close()
	for pending := new(bytes.Buffer); ; {
		_, err := io.CopyN(pending, response.Body, 256<<10)
		if block := pending.Next(bytes.LastIndexByte(pending.Bytes(), '\n') + 1); len(block) > 0 {
			emit(block)
			offset += int64(len(block))
		}
		if errors.Is(err, io.EOF) {
			return offset, nil
		} else if err != nil {
			return offset, e.unreachable(err)
		}
	}
}
