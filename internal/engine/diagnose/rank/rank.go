// Package rank finds the lines that explain why a step failed, in the output of any tool.
//
// Each line gets features from its own words and from its place among the others. Its score is
// their weighted sum. The program in the folder train fits the weights to logs that people have marked.
package rank

import (
	"baton/internal/engine/diagnose/baseline"
	"baton/internal/engine/diagnose/logline"
	"strings"
)

// shortestName is the length from which a name is taken to mean one thing.
const shortestName = 10

// Knowledge is what others know about a line.
type Knowledge struct {
	// Signature says that the line names a fault of the infrastructure.
	Signature bool
	// Diagnostic says that a reader of a compiler's messages knows the line.
	Diagnostic bool
	// OfTest says that the line names a failed test, or says why one failed.
	OfTest bool
}

// Candidate is a line with all that is known of it.
type Candidate struct {
	Line  Line
	Known Knowledge
	// Body is the text without its logger's preamble and its indentation.
	Body  string
	Level logline.Level
	Cues  Cues
	// Indent counts the spaces before the body, and Words the words and names in it.
	Indent int
	Words  int
	// InLastPass says that the job also printed the line when it passed.
	InLastPass bool
	// Block numbers the runs of lines that belong together.
	Block int
	Score float64

	// names are the long names in it, by which other lines may refer to the same thing.
	names   []string
	shape   logline.Shape
	context context
}

// Ranking holds the lines of a step in their order, each with its score.
type Ranking []Candidate

// Rank scores the lines of a step. Passed is the sketch of the job's last pass, or nil.
// Know tells what else is known of a line.
func Rank(lines []Line, passed *baseline.Sketch, know func(*Candidate) Knowledge) Ranking {
	ranking := make(Ranking, len(lines))
	var tokens []token
	for i, line := range lines {
		c := &ranking[i]
		tokens = c.read(line, tokens[:0])
		c.InLastPass = passed.Saw(c.shape)
	}

	ranking.readQuotations()
	for i := range ranking {
		ranking[i].Known = know(&ranking[i])
	}
	ranking.splitBlocks()
	ranking.readContext()

	weights := Weights()
	values := make([]float64, len(weights))
	for i := range ranking {
		for f, value := range ranking[i].Features(values) {
			ranking[i].Score += weights[f] * value
		}
	}
	return ranking
}

// Read returns what one line shows by itself.
func Read(text string) Candidate {
	var c Candidate
	c.read(Line{Text: text}, nil)
	return c
}

// read takes what a line shows by itself. It returns the list of tokens for reuse.
func (c *Candidate) read(line Line, tokens []token) []token {
	text := strings.TrimLeft(line.Text, " \t")
	level, body := logline.CutLevel([]byte(text))
	c.Line = line
	c.Level = level
	c.Body = strings.TrimSpace(string(body))
	c.Indent = len(line.Text) - len(text)
	if len(body) < len(text) {
		c.Indent += len(body) - len(strings.TrimLeft(string(body), " \t"))
	}
	c.shape = logline.ShapeOf([]byte(line.Text))

	tokens = appendTokens(tokens, c.Body)
	c.Cues = readCues(tokens).settled()
	for _, t := range tokens {
		if t.class != "" && t.class != classNumber {
			c.Words++
		}
		if t.isLongName() {
			c.names = append(c.names, t.text)
		}
	}
	c.applyLevel(len(body) < len(text))
	return tokens
}

// isLongName reports whether a token is long and odd enough to mean one thing wherever it appears.
func (t token) isLongName() bool {
	if len(t.text) < shortestName || t.class == classException {
		return false
	}
	// A plain word counts only with a capital inside it, as in camel case.
	return t.class != classWord || t.text[1:] != t.lower[1:]
}

// applyLevel adjusts the line's cues to its level.
func (c *Candidate) applyLevel(hasPreamble bool) {
	// A logger labels each line of a long message, so its label tells only together with the line's own words.
	if c.Level >= logline.Error && c.Words > 0 && (!hasPreamble || c.Cues.Any(alarming) && !c.Trails()) {
		c.Cues |= ErrorLabel
	}
	if c.Cues.Any(LastWords) {
		// All last words say that something failed.
		c.Cues &^= ErrorLabel | Failure | Verdict
	}
	if c.Level == logline.Warning {
		c.Cues |= Aside
	} else if c.Cues.Any(ErrorLabel) && c.Cues.Any(Position) {
		c.Cues &^= Aside
	}
}

const (
	// alarming cues may mean that something went wrong, and grave ones say so outright.
	alarming = grave | Assertion | Complaint | Failure | Position | Difference
	grave    = Exception | ErrorLabel | Crash | Verdict
	// trailing cues are those of what follows an error without being one.
	trailing = LastWords | Tally | Heading | Chain | Frame | Source | Advice
)

// isKnown reports whether anything beyond the line's cues says that it is about trouble.
func (c *Candidate) isKnown() bool { return c.Known.Signature || c.Known.Diagnostic || c.Known.OfTest }

// Alarms reports whether the line may be saying what went wrong.
func (c *Candidate) Alarms() bool {
	return c.isKnown() || c.Cues.Any(alarming) && !c.Cues.Any(trailing|Progress|CleanUp)
}

// IsGrave reports whether the line says outright that something went wrong, and not as an aside.
func (c *Candidate) IsGrave() bool {
	isOutright := c.Cues.Any(grave) || c.Cues.Any(Position) && c.Cues.Any(Complaint)
	return (c.isKnown() || isOutright) && c.Alarms() && !c.InLastPass && !c.Cues.Any(Aside)
}

// IsOrdinary reports whether the line is one that a step prints while it goes about its work.
func (c *Candidate) IsOrdinary() bool {
	if c.Words == 0 || c.Level >= logline.Error || c.Alarms() || c.Cues.Any(trailing|Consequence|RootCause|Aside|CleanUp) {
		return false
	}
	// An indented line is mostly a detail of the one above it.
	return c.Indent == 0 || c.Cues.Any(Pass|Progress)
}

// Trails reports whether the line is one that follows an error without being one.
func (c *Candidate) Trails() bool { return c.Cues.Any(trailing) }

// SaysStepFailed reports whether the line is a wrapper's last words or a count of failures.
func (c *Candidate) SaysStepFailed() bool {
	return c.Cues.Any(LastWords|Tally) && !c.Cues.Any(AllWell|Aside|Pass|CleanUp) && !c.InLastPass
}

// FollowsFromAnother reports whether the line says that something failed, which an earlier line may explain.
func (c *Candidate) FollowsFromAnother() bool {
	return !c.Known.Diagnostic && (c.Cues.Any(Consequence|LastWords) || c.context.second)
}

// IsOfLaterProcess reports whether the line is an exception of one rank or worker that follows that of another.
func (c *Candidate) IsOfLaterProcess() bool { return c.context.laterProcess }

// VerdictAbove returns the index of the verdict that a line comes under, or -1.
func (r Ranking) VerdictAbove(at int) int {
	for i := at - 1; i >= max(at-verdictReach, 0) && r[i].Block == r[at].Block; i-- {
		if r[i].Cues.Any(Verdict) {
			return i
		}
		if r[i].Trails() || r[i].Cues.Any(Exception|ErrorLabel) {
			break
		}
	}
	return -1
}
