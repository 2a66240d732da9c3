package restclient

import (
	"bytes"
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
	passing := advice == ""
	if passing {
		advice = "is it running, and is BATON_SERVER right?"
	}
	return &Error{
		Message: fmt.Sprintf("cannot reach the server at %s: %v; %s", e.URL, err, advice),
		Passing: passing,
	}
}

// send returns an answer with a status below 400, whose body the caller must close.
func (e Endpoint) send(ctx context.Context, method, path string, in any, header http.Header) (*http.Response, error) {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return nil, fmt.Errorf("encode a request to %s: %w", path, err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, e.URL+path, &body)
	if err != nil {
		return nil, fmt.Errorf("make a request to %s: %w", path, err)
	}
	request.Header = header
	request.Header.Set("Authorization", "Bearer "+e.Token)
	response, err := (&http.Client{Transport: e.Transport}).Do(request)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, e.unreachable(err)
	}
	if response.StatusCode < http.StatusBadRequest {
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
	}
	if json.Unmarshal(text, out) != nil {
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

// Await is Get for a thing that changes.
// Given the tag of its last answer, it waits a while for a change, and returns nil if none came.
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

// List reads the pages of a list until it has limit things. A limit of 0 reads them all.
// Name is the member of each page that holds the things.
func List[T any](ctx context.Context, e Endpoint, path, name string, query url.Values, limit int) ([]T, error) {
	const perPage = 100
	all := []T{}
	for page := 1; ; page++ {
		address := fmt.Sprintf("%s?per_page=%d&page=%d&%s", path, perPage, page, query.Encode())
		members, err := Get[map[string]json.RawMessage](ctx, e, address)
		if err != nil {
			return nil, err
		}
		var things []T
		if err := json.Unmarshal(members[name], &things); err != nil {
			return nil, fmt.Errorf("read the server's list of %s: %w", name, err)
		}

		all = append(all, things...)
		if limit > 0 && len(all) >= limit {
			return all[:limit], nil
		}
		if len(things) < perPage {
			return all, nil
		}
	}
}

// ReadLog passes on the log of one try of a job, from an offset to its present end, in blocks of whole lines.
// It returns the offset that it has reached.
func (e Endpoint) ReadLog(ctx context.Context, job int64, try int, offset int64, emit func(block []byte)) (int64, error) {
	const blockSize = 256 << 10
	path := fmt.Sprintf("%s/jobs/%d/log?attempt=%d&offset=%d", V1, job, try, offset)
	response, err := e.send(ctx, http.MethodGet, path, nil, http.Header{})
	if err != nil {
		return offset, err
	}
	defer response.Body.Close()

	var pending bytes.Buffer
	for {
		_, err := io.CopyN(&pending, response.Body, blockSize)
		wholeLines := pending.Next(bytes.LastIndexByte(pending.Bytes(), '\n') + 1)
		if len(wholeLines) > 0 {
			emit(wholeLines)
			offset += int64(len(wholeLines))
		}
		if errors.Is(err, io.EOF) {
			return offset, nil
		}
		if err != nil {
			return offset, e.unreachable(err)
		}
	}
}
