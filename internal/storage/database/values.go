package database

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Time is a moment that is stored as Unix milliseconds. The zero time is stored as NULL.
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

// JSON wraps a value to write, or a pointer to scan into. Scanning NULL leaves what the pointer leads to as it is.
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

// Text returns a string as every database can hold it. PostgreSQL refuses invalid UTF-8 and NUL, which SQLite takes.
func Text(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}
