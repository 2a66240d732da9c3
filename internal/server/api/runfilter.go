package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/runs/query"
	"baton/internal/server/runs/store"
	"cmp"
	"slices"
	"strings"
	"time"
)

// runFilterOf reads GitHub's parameters for a list of runs. The workflow is an id, a file or a name, or "" for all.
func (a *API) runFilterOf(c *call, workflow string) (store.RunFilter, error) {
	filter := query.FilterOf(c.r.URL.Query())
	filter.RepositoryID = c.repository.ID
	if workflow != "" {
		w, err := a.Repositories.Workflow(c.ctx, c.repository, workflow)
		if err != nil {
			return store.RunFilter{}, err
		}
		filter.WorkflowID = w.ID
	}
	if err := query.CheckStatus(c.query("status")); err != nil {
		return store.RunFilter{}, err
	}
	if created := c.query("created"); created != "" {
		var err error
		filter.CreatedFrom, filter.CreatedBefore, err = parsePeriod(created)
		if err != nil {
			return store.RunFilter{}, err
		}
	}
	return filter, nil
}

// parsePeriod reads GitHub's search syntax: DATE, >DATE, >=DATE, <DATE, <=DATE or DATE..DATE, each with or without a time.
// The period includes from, and ends just short of before. An open end is nil.
func parsePeriod(text string) (from, before *time.Time, err error) {
	date := strings.TrimLeft(text, "<>=")
	operator := strings.TrimSuffix(text, date)
	if !slices.Contains([]string{">", ">=", "<", "<="}, operator) {
		return parseRange(text)
	}

	start, end, err := parseDate(date)
	if err != nil {
		return nil, nil, err
	}
	switch operator {
	case ">":
		return end, nil, nil
	case ">=":
		return start, nil, nil
	case "<":
		return nil, start, nil
	default:
		return nil, end, nil
	}
}

// parseRange reads DATE..DATE, or one DATE for both.
func parseRange(text string) (from, before *time.Time, err error) {
	first, last, _ := strings.Cut(text, "..")
	from, _, err = parseDate(first)
	if err != nil {
		return nil, nil, err
	}
	_, before, err = parseDate(cmp.Or(last, first))
	if err != nil {
		return nil, nil, err
	}
	return from, before, nil
}

// parseDate returns the start and the end of a day, or of a second. For "*", which stands for any time, both are nil.
func parseDate(text string) (start, end *time.Time, err error) {
	if text == "*" {
		return nil, nil, nil
	}
	if second, err := time.Parse(time.RFC3339, text); err == nil {
		return &second, new(second.Add(time.Second)), nil
	}
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return &day, new(day.Add(24 * time.Hour)), nil
	}
	const syntax = "'created' takes a date such as 2026-01-31, after > >= < or <=, or two with .. between them"
	return nil, nil, usererr.Invalid.Errorf(syntax)
}
