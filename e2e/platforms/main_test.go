//go:build unix

package platforms_test

import (
	"baton/internal/testenv"
	"os"
	"testing"
)

// TestMain does not put this binary on PATH as baton, since each test builds its own.
func TestMain(m *testing.M) { os.Exit(testenv.Suite{M: m}.Run()) } //nolint:forbidigo // TestMain hands on the exit code.
