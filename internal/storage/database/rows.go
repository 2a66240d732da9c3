package database

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Querier is the database, or a transaction in it.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Rows runs a query, and scans each row into the fields of a new T.
func Rows[T any](ctx context.Context, q Querier, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// Column runs a query that selects one column.
func Column[T any](ctx context.Context, q Querier, query string, args ...any) ([]T, error) {
	return Rows(ctx, q, func(value *T) []any { return []any{value} }, query, args...)
}

// Value runs a query that selects one value. With no row, that is zero.
func Value[T any](ctx context.Context, q Querier, query string, args ...any) (value T, err error) {
	values, err := Column[T](ctx, q, query, args...)
	if len(values) > 0 {
		value = values[0]
	}
	return value, err
}

// First returns the first of what a query found, or else the error absent.
func First[T any](found []T, err, absent error) (first T, _ error) {
	switch {
	case err != nil:
		return first, err
	case len(found) == 0:
		return first, absent
	}
	return found[0], nil
}

// Page is a part of a list. The zero Page is all of it.
type Page struct{ Offset, Limit int }

// Clause ends a query.
func (p Page) Clause() string {
	if p.Limit == 0 {
		return ""
	}
	return fmt.Sprintf(" LIMIT %d OFFSET %d", p.Limit, p.Offset)
}

// Filter collects the conditions of a query. The zero Filter lets every row through.
type Filter struct {
	conditions []string
	Args       []any
}

// Add requires a condition, in which each ? stands for the value.
func (f *Filter) Add(condition string, value any) {
	f.Args = append(f.Args, value)
	f.conditions = append(f.conditions, strings.ReplaceAll(condition, "?", "$"+strconv.Itoa(len(f.Args))))
}

// AddOneOf requires a column to have one of the values, of which there must be some.
func (f *Filter) AddOneOf(column string, values []string) {
	places := make([]string, len(values))
	for i, value := range values {
		f.Args = append(f.Args, value)
		places[i] = "$" + strconv.Itoa(len(f.Args))
	}
	f.conditions = append(f.conditions, column+" IN ("+strings.Join(places, ", ")+")")
}

// Where returns what follows WHERE.
func (f *Filter) Where() string {
	return strings.Join(append([]string{"TRUE"}, f.conditions...), " AND ")
}

// Time is a moment that is stored as Unix milliseconds, and the zero time as NULL.
type Time struct{ time.Time }

// At returns a moment as it would be read back.
func At(moment time.Time) Time { return Time{moment.UTC().Truncate(time.Millisecond)} }

// Scan implements sql.Scanner.
func (t *Time) Scan(value any) error {
	switch value := value.(type) {
	case nil:
		t.Time = time.Time{}
	case int64:
		t.Time = time.UnixMilli(value).UTC()
	default:
		return fmt.Errorf("expected a time in milliseconds, found %T", value)
	}
	return nil
}

// Value implements driver.Valuer.
func (t Time) Value() (driver.Value, error) {
	if t.IsZero() {
		return nil, nil
	}
	return t.UnixMilli(), nil
}

// Document is a value that is stored as JSON text.
type Document struct{ content any }

// JSON wraps a value to write, or a pointer to scan into. NULL leaves that as it is.
func JSON(content any) Document { return Document{content} }

// Scan implements sql.Scanner.
func (d Document) Scan(value any) error {
	if value == nil {
		return nil
	}
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf("expected JSON text, found %T", value)
	}
	return json.Unmarshal([]byte(text), d.content)
}

// Value implements driver.Valuer.
func (d Document) Value() (driver.Value, error) {
	text, err := json.Marshal(d.content)
	return string(text), err
}
