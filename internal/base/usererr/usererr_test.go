package usererr_test

import (
	"baton/internal/base/usererr"
	"errors"
	"fmt"
	"testing"
)

func TestKindOf(t *testing.T) {
	missing := usererr.NotFound.Errorf("there is no run %d", 7)
	if got := missing.Error(); got != "there is no run 7" {
		t.Errorf("the message is %q", got)
	}
	for err, want := range map[error]usererr.Kind{
		nil:                               usererr.None,
		errors.New("the disk failed"):     usererr.None,
		missing:                           usererr.NotFound,
		fmt.Errorf("cancel: %w", missing): usererr.NotFound,
	} {
		if got := usererr.KindOf(err); got != want {
			t.Errorf("KindOf(%v) = %d, want %d", err, got, want)
		}
	}
}
