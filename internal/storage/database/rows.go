package database

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
)

// Querier is the database, or a transaction in it.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Rows runs a query, and scans each row into the fields of a new T.
func Rows[T any](ctx context.Context, q Querier, fields func(*T) []any, query string, args ...any) ([]T, error) {
	all := []T{}
	collect := func(row T) error {
		all = append(all, row)
		return nil
	}
	if err := Each(ctx, q, fields, collect, query, args...); err != nil {
		return nil, err
	}
	return all, nil
}

// Each is Rows for rows that need not be in memory together. It holds a connection, so visit must not wait or query.
func Each[T any](ctx context.Context, q Querier, fields func(*T) []any, visit func(T) error, query string, args ...any) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			if broken := rows.Err(); broken != nil { // The context may end between Next and Scan.
				return classify(broken)
			}
			return err
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	return classify(rows.Err())
}

// Column runs a query that selects one column.
func Column[T any](ctx context.Context, q Querier, query string, args ...any) ([]T, error) {
	return Rows(ctx, q, func(value *T) []any { return []any{value} }, query, args...)
}

// Value runs a query that selects one value. If the query finds no row, the value is zero.
func Value[T any](ctx context.Context, q Querier, query string, args ...any) (T, error) {
	values, err := Column[T](ctx, q, query, args...)
	return First(values, err, nil)
}

// First takes what a query has returned. It returns the first row or, if there is none, the error absent.
func First[T any](found []T, err, absent error) (T, error) {
	var zero T
	if err != nil {
		return zero, err
	}
	if len(found) == 0 {
		return zero, absent
	}
	return found[0], nil
}

// Page is a part of a list. The zero Page is all of it.
type Page struct{ Offset, Limit int }

// Clause returns the end of a query that selects only the page.
func (p Page) Clause() string {
	if p.Limit == 0 {
		return ""
	}
	return fmt.Sprintf(" LIMIT %d OFFSET %d", p.Limit, p.Offset)
}

// Filter collects the conditions of a query, for the package that owns its table. The zero Filter lets every row through.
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
