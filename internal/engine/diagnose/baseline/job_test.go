package baseline

import (
	"strings"
	"testing"
	"time"
)

// clock moves by a millisecond whenever it is read, so that reading a block seems to take that long.
type clock struct{ at time.Time }

func (c *clock) now() time.Time {
	c.at = c.at.Add(time.Millisecond)
	return c.at
}

func noSecret(string) bool { return false }

func TestAJobThatPrintsTooFastIsReadInPart(t *testing.T) {
	var c clock
	j := NewJob("one", c.now)
	j.Log(1, []byte("first\n"))
	j.Log(1, []byte(strings.Repeat("x\n", freeBytes/2)))
	j.Log(1, []byte("in the flood\n"))
	j.Log(0, []byte("Baton's own\n"))
	c.at = c.at.Add(5 * timeShare * time.Millisecond)
	j.Log(1, []byte("after a pause\n"))
	j.Log(1, []byte(" + a==1.0\n"))
	for range 5 {
		j.Log(1, []byte("the flood again\n"))
	}
	j.Log(1, []byte("last\n"))
	j.EndStep(1, []byte("last\n"))
	s := j.Sketch(noSecret)
	expectSeen(t, s, "first", "!in the flood", "Baton's own", "after a pause", "last")
	if !s.partial {
		t.Error("it does not know that it may lack facts")
	}
}

func TestOnlyTheStepsOfAJobThatPassedAreKept(t *testing.T) {
	j := NewJob("one", time.Now)
	j.Log(1, []byte("##[error]annotated, and it passed\n"))
	j.Log(2, []byte("refused\n"))
	j.Fail(2)
	j.EndStep(1, nil)
	j.EndStep(2, nil)
	j.Log(2, []byte("said by its child\n"))
	expectSeen(t, j.Sketch(noSecret), "annotated, and it passed", "!refused", "!said by its child")
}
