package diagnose

import (
	"io"
	"strings"
	"testing"
)

func TestAMaskThatALogRepeatsCountsOnce(t *testing.T) {
	for _, c := range []struct{ masks, line, want string }{
		// Each application of this mask triples the stars.
		{masks: strings.Repeat("::add-mask::*\n", 5), line: "error: 2 * 3 is wrong", want: "error: 2 *** 3 is wrong"},
		// Repeats must leave room for the next secret.
		{
			masks: strings.Repeat("::add-mask::first\n", 2000) + "::add-mask::second\n",
			line:  "error: second is wrong",
			want:  "error: *** is wrong",
		},
	} {
		log := NewLog(&Record{Name: "job"}, nil)
		_, _ = io.WriteString(log, c.masks+c.line+"\n##[error]Process completed with exit code 1.\n")
		if got := Explain(log.Close(), nil).Findings[0].Evidence[0]; got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
