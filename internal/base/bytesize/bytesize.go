// Package bytesize reads and writes amounts of memory and disk.
package bytesize

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const units = "KMGT"

// Size is a number of bytes, and can be a flag.
type Size int64

// Type names the flag's value in help.
func (s *Size) Type() string { return "SIZE" }

// Set reads a size. As in Docker, K, M, G and T are powers of 1024 however they are spelt.
func (s *Size) Set(text string) error {
	digits := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(text)), "B"), "I")
	scale := 1.0
	if digits != "" && strings.Contains(units, digits[len(digits)-1:]) {
		scale = float64(int64(1024) << (10 * strings.Index(units, digits[len(digits)-1:])))
		digits = digits[:len(digits)-1]
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if bytes := n * scale; err == nil && bytes >= 0 && bytes < 1<<62 {
		*s = Size(bytes)
		return nil
	}
	return errors.New("expected a size such as 512M or 10G")
}

func (s *Size) String() string {
	if *s == 0 {
		return "0"
	}
	return Format(int64(*s))
}

// Format writes a size for people.
func Format(bytes int64) string {
	n := float64(bytes)
	unit := "B"
	for _, prefix := range units {
		if n >= 1024 {
			n = n / 1024
			unit = string(prefix) + "iB"
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0") + " " + unit
}
