//go:build unix

package trouble_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/asbaton"
	"testing"
)

func TestMain(m *testing.M) { asbaton.Main(testenv.Suite{M: m}) }
