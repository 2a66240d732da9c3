package api

import (
	"baton/internal/base/textfile"
	"baton/internal/base/usererr"
	"baton/internal/server/api/githubjson"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"baton/internal/storage/jobtoken"
	"baton/internal/storage/toolkit"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
)

// GitHub's sizes of a page.
const (
	defaultPerPage = 30
	maxPerPage     = 100
)

// call is a request whose token has the route's role.
type call struct {
	*API
	w     http.ResponseWriter
	r     *http.Request
	ctx   context.Context
	route Route
	token access.Token
	// repository is set on a route that names one.
	repository repos.Repository
	// target is what the audit log says was acted on.
	target string
}

func (c *call) site() githubjson.Site { return githubjson.Site(jobtoken.Origin(c.r)) }

func (c *call) query(name string) string { return c.r.URL.Query().Get(name) }

// read decodes the body, which may be empty. Baton's own routes refuse members that they do not know.
func (c *call) read(into any) error {
	tooLarge := usererr.TooLarge.Errorf("a request may have %d MiB", maxBody>>20)
	if c.r.ContentLength > maxBody {
		return tooLarge
	}
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // every connection of ours has deadlines
	text, err := textfile.Prefix(c.r.Body, maxBody+1)
	switch {
	case err != nil:
		return usererr.Malformed.Errorf("the request's body did not arrive whole within %v", bodyTimeout)
	case len(text) > maxBody:
		return tooLarge
	}
	_ = control.SetReadDeadline(time.Time{})
	decoder := json.NewDecoder(strings.NewReader(text))
	if strings.Contains(c.route.Pattern, v1) {
		decoder.DisallowUnknownFields()
	}
	err = decoder.Decode(into)
	if err == nil && decoder.More() {
		err = errors.New("there is more after its end")
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return usererr.Invalid.Errorf("in the request's JSON, '%s' cannot be this %s", cmp.Or(wrong.Field, "the body"), strings.Fields(wrong.Value)[0])
	} else if err != nil && !errors.Is(err, io.EOF) {
		return usererr.Malformed.Errorf("the request is not the expected JSON: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// reply answers with JSON, or with nothing for a nil body. An error is passed on instead.
func (c *call) reply(status int, body any, err error) error {
	if err != nil {
		return err
	}
	c.audit(true)
	if body == nil {
		c.w.WriteHeader(status)
	} else {
		toolkit.WriteJSON(c.w, status, body)
	}
	return nil
}

func (c *call) ok(body any, err error) error { return c.reply(http.StatusOK, body, err) }

func (c *call) done(err error) error { return c.reply(http.StatusNoContent, nil, err) }

// id reads a number in the path. Anything else there names nothing.
func (c *call) id(name string) (int64, error) {
	id, err := strconv.ParseInt(c.r.PathValue(name), 10, 64)
	if err != nil {
		return 0, usererr.NotFound.Errorf("there is no %s '%.40s'", name, c.r.PathValue(name))
	}
	return id, nil
}

// number reads one in the query, which is 0 if absent.
func (c *call) number(name string) (int, error) {
	n, err := strconv.ParseUint(cmp.Or(c.query(name), "0"), 10, 40)
	if err != nil {
		return 0, usererr.Invalid.Errorf("'%s' must be a whole number", name)
	}
	return int(n), nil
}

func (c *call) page() (database.Page, error) {
	size, sizeErr := c.number("per_page")
	page, err := c.number("page")
	size = min(cmp.Or(size, defaultPerPage), maxPerPage)
	return database.Page{Offset: (max(page, 1) - 1) * size, Limit: size}, cmp.Or(sizeErr, err)
}

// list answers with one page of things under a name, their total, and links to the pages around it.
func list[T any](c *call, name string, fetch func(database.Page) ([]T, int, error)) error {
	page, err := c.page()
	if err != nil {
		return err
	}
	things, total, err := fetch(page)
	current := page.Offset/page.Limit + 1
	last := (total + page.Limit - 1) / page.Limit
	var links []string
	link := func(relation string, number int) {
		query := c.r.URL.Query()
		query.Set("page", strconv.Itoa(number))
		links = append(links, fmt.Sprintf(`<%s%s?%s>; rel="%s"`, c.site(), c.r.URL.EscapedPath(), query.Encode(), relation))
	}
	if current < last {
		link("next", current+1)
		link("last", last)
	}
	if current > 1 {
		link("prev", current-1)
		link("first", 1)
	}
	if links != nil {
		c.w.Header().Set("Link", strings.Join(links, ", "))
	}
	return c.ok(map[string]any{"total_count": total, name: append([]T{}, things...)}, err)
}

// listAll is list for things that are all at hand, and are described one by one.
func listAll[T, Shape any](c *call, name string, all []T, err error, describe func(T) Shape) error {
	return list(c, name, func(page database.Page) ([]Shape, int, error) {
		return each(all[min(page.Offset, len(all)):min(page.Offset+page.Limit, len(all))], describe), len(all), err
	})
}

func each[T, Shape any](things []T, describe func(T) Shape) []Shape {
	shapes := make([]Shape, len(things))
	for i, thing := range things {
		shapes[i] = describe(thing)
	}
	return shapes
}

func asIs[T any](thing T) T { return thing }
