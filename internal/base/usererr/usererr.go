// Package usererr is for the errors that a request brings on itself. Their text is safe to show to whoever made it.
package usererr

import (
	"errors"
	"fmt"
)

// Kind says what is wrong with a request.
type Kind uint8

// The kinds of user error.
const (
	// None is the kind of every error that is not the user's.
	None Kind = iota
	// Malformed means that the request cannot be read.
	Malformed
	// Invalid means that the request can be read, but asks for something that makes no sense.
	Invalid
	TooLarge
	Unauthenticated
	Forbidden
	NotFound
	// Conflict means that the request would be fine if its subject were in another state.
	Conflict
)

type userError struct {
	kind    Kind
	message string
}

func (e userError) Error() string { return e.message }

// Errorf returns a user error of this kind. It formats as fmt.Sprintf does, so it wraps nothing.
func (k Kind) Errorf(format string, args ...any) error {
	return userError{kind: k, message: fmt.Sprintf(format, args...)}
}

// KindOf returns the kind of the user error that err is or wraps, or None if there is none.
func KindOf(err error) Kind {
	found, _ := errors.AsType[userError](err)
	return found.kind
}
