package api

import (
	"baton/internal/storage/database"
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// GitHub's sizes of a page.
const (
	defaultPerPage = 30
	maxPerPage     = 100
)

// page reads which part of a list the caller wants.
func (c *call) page() (database.Page, error) {
	size, err := c.number("per_page")
	if err != nil {
		return database.Page{}, err
	}
	number, err := c.number("page")
	if err != nil {
		return database.Page{}, err
	}
	size = min(cmp.Or(size, defaultPerPage), maxPerPage)
	return database.Page{Offset: (max(number, 1) - 1) * size, Limit: size}, nil
}

// replyWithPage answers with one page of things under a name, their total, and links to the pages around it.
func replyWithPage[T any](c *call, name string, fetch func(database.Page) (things []T, total int, err error)) error {
	page, err := c.page()
	if err != nil {
		return err
	}
	things, total, err := fetch(page)
	if err != nil {
		return err
	}
	if things == nil {
		things = []T{}
	}
	c.setPageLinks(page, total)
	return c.ok(map[string]any{"total_count": total, name: things})
}

// replyWithList is replyWithPage for things that are all at hand.
func replyWithList[T any](c *call, name string, all []T) error {
	return replyWithPage(c, name, func(page database.Page) ([]T, int, error) {
		from := min(page.Offset, len(all))
		to := min(page.Offset+page.Limit, len(all))
		return all[from:to], len(all), nil
	})
}

func (c *call) setPageLinks(page database.Page, total int) {
	var links []string
	link := func(relation string, number int) {
		parameters := c.r.URL.Query()
		parameters.Set("page", strconv.Itoa(number))
		links = append(links, fmt.Sprintf(`<%s%s?%s>; rel="%s"`, c.site(), c.r.URL.EscapedPath(), parameters.Encode(), relation))
	}

	current := page.Offset/page.Limit + 1
	last := (total + page.Limit - 1) / page.Limit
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
}

// describeEach returns the description of each of some things. It is never nil.
func describeEach[T, Description any](things []T, describe func(T) Description) []Description {
	described := make([]Description, len(things))
	for i, thing := range things {
		described[i] = describe(thing)
	}
	return described
}
