package rank

import (
	"baton/internal/testenv"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAKeeperHoldsTheEndAndEarlierAlarmsWithinItsBounds(t *testing.T) {
	var k Keeper
	const count = 200_000
	for i := range count {
		text := fmt.Sprintf("[rank0]: step %d is done", i)
		if i%100 == 50 {
			text = "[rank0]: error in " + strings.Map(func(r rune) rune { return r - '0' + 'a' }, fmt.Sprint(i))
		}
		k.Add([]byte(text), len("[rank0]: "), int64(i+1))
	}
	lines := k.Lines()
	if most := 2*tailLines + 1 + maxExcerpts*(linesBefore+1+linesAfter); len(lines) > most {
		t.Errorf("%d lines were kept, and the most is %d", len(lines), most)
	}
	if !slices.Contains(lines, Line{Text: "error in fa", Prefix: "[rank0]: ", Number: 51}) {
		t.Errorf("the first alarm is not among %v", lines[:5])
	}
	if last := lines[len(lines)-1]; last.Number != count || lines[len(lines)-tailLines].Number != count-tailLines+1 {
		t.Errorf("the end is not whole: the last line is %+v", last)
	}
}

func TestAProgressBarIsKeptOnce(t *testing.T) {
	var k Keeper
	for _, text := range []string{"error: no", "10%", "20%", "done"} {
		k.Add([]byte(text), 0, 1)
	}
	if want := []Line{{Text: "error: no", Number: 1}, {Text: "done", Number: 1}}; !slices.Equal(k.Lines(), want) {
		t.Errorf("got %v", k.Lines())
	}
}

func TestKeptLinesAreThoseOfTheLogInItsOrder(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		kinds := []string{"", "ok", "FAIL x", "error: y", strings.Repeat("z", 4000)}
		pattern := rapid.SliceOfN(rapid.SampledFrom(kinds), 1, 9).Draw(t, "pattern")
		var k Keeper
		for i := range rapid.IntRange(0, 3*tailLines).Draw(t, "count") {
			k.Add([]byte(pattern[i%len(pattern)]), 0, int64(i+1))
		}
		var last int64
		for _, l := range k.Lines() {
			if l.Number <= last || l.Text == "" || !strings.HasPrefix(pattern[int(l.Number-1)%len(pattern)], l.Text) {
				t.Fatalf("line %d, after %d, is %.20q", l.Number, last, l.Text)
			}
			last = l.Number
		}
	})
}
