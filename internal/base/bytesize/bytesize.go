// Package bytesize reads and writes amounts of memory and disk.
package bytesize

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// units holds the prefixes in rising order. Each is unitStep times the one before.
const (
	units    = "KMGT"
	unitStep = 1024
)

// tooLarge is the least size that Set refuses. It leaves room to add two sizes.
const tooLarge = 1 << 62

var errNotASize = errors.New("expected a size such as 512M or 10G")

// Size is a number of bytes, and can be a flag.
type Size int64

// Type names the flag's value in help.
func (s *Size) Type() string { return "SIZE" }

// Set reads a size. As in Docker, K, M, G and T are powers of 1024 however they are spelt.
func (s *Size) Set(text string) error {
	number := strings.ToUpper(strings.TrimSpace(text))
	number = strings.TrimSuffix(number, "B")
	number = strings.TrimSuffix(number, "I")
	scale := 1.0
	for i, prefix := range units {
		if digits, ok := strings.CutSuffix(number, string(prefix)); ok {
			number = digits
			scale = math.Pow(unitStep, float64(i+1))
			break
		}
	}

	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil {
		return errNotASize
	}
	bytes := n * scale
	if math.IsNaN(bytes) || bytes < 0 || bytes >= tooLarge {
		return errNotASize
	}
	*s = Size(bytes)
	return nil
}

func (s *Size) String() string {
	if *s == 0 {
		return "0"
	}
	return Format(int64(*s))
}

// Format writes a size for people, such as "1.5 GiB".
func Format(bytes int64) string {
	n := float64(bytes)
	unit := "B"
	for _, prefix := range units {
		if n >= unitStep {
			n /= unitStep
			unit = string(prefix) + "iB"
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0") + " " + unit
}
