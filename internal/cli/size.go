package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// size is a flag for a number of bytes. As in Docker, K, M, G and T are powers of 1024 however they are spelt.
type size int64

const sizeUnits = "KMGT"

func (s *size) Type() string { return "SIZE" }

func (s *size) Set(text string) error {
	digits, scale := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(text)), "B"), "I"), 1.0
	if digits != "" && strings.Contains(sizeUnits, digits[len(digits)-1:]) {
		scale = float64(int64(1024) << (10 * strings.Index(sizeUnits, digits[len(digits)-1:])))
		digits = digits[:len(digits)-1]
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if bytes := n * scale; err == nil && bytes >= 0 && bytes < 1<<62 {
		*s = size(bytes)
		return nil
	}
	return errors.New("expected a size such as 512M or 10G")
}

func (s *size) String() string {
	n, unit := float64(*s), "B"
	for _, prefix := range sizeUnits {
		if n >= 1024 {
			n, unit = n/1024, string(prefix)+"iB"
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0") + " " + unit
}
