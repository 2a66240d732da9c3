package rank

import (
	"baton/internal/engine/diagnose/logline"
	"strings"
)

// readQuotations finds the lines of a diff or of a program's manual. Whatever they say, it is not what happened.
func (r Ranking) readQuotations() {
	for i := 0; i < len(r); i++ {
		switch opening := &r[i]; {
		case strings.HasPrefix(opening.Line.Text, "@@ "):
			for ; i+1 < len(r) && strings.IndexAny(r[i+1].Line.Text, `+- \`) == 0; i++ {
				r[i+1].Cues = Source
			}
		case opening.Cues.Any(Usage):
			for ; i+1 < len(r) && isOfManual(&r[i+1], opening); i++ {
				r[i+1].Cues = Advice
			}
		}
	}
}

// isOfManual reports whether a line goes on with the manual that another has opened.
func isOfManual(c, opening *Candidate) bool {
	if c.Cues.Any(Exception | LastWords) {
		return false
	}
	return c.Indent > opening.Indent || c.Cues.Any(Usage) || c.Level == opening.Level && c.Level != logline.Unlabelled
}
