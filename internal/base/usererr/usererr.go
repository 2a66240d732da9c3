// Package usererr is for the errors that a request brings on itself. Their text is safe to show to whoever made it.
package usererr

import (
	"errors"
	"fmt"
)

// Kind says what is wrong with a request.
type Kind uint8

// The kinds.
const (
	None Kind = iota
	// Malformed cannot be read, and Invalid asks for what makes no sense.
	Malformed
	Invalid
	TooLarge
	Unauthenticated
	Forbidden
	NotFound
	// Conflict would be fine in another state.
	Conflict
)

type refusal struct {
	kind    Kind
	message string
}

func (r refusal) Error() string { return r.message }

// Errorf returns a refusal of the kind.
func (k Kind) Errorf(format string, args ...any) error {
	return refusal{k, fmt.Sprintf(format, args...)}
}

// KindOf returns None for an error that is no refusal.
func KindOf(err error) Kind {
	r, _ := errors.AsType[refusal](err)
	return r.kind
}
