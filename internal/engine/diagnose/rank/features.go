package rank

import (
	"baton/internal/engine/diagnose/logline"
	_ "embed" // for the weights
	"math"
	"math/bits"
	"strconv"
	"strings"
	"sync"
)

//go:embed weights.txt
var weightTable string

// Feature is one thing that counts for or against a line.
type Feature struct {
	Name string
	// Prior is the weight that we would give it without data. Training starts there, and pays for each step away.
	Prior float64
	value func(*Candidate) float64
}

// cue makes a feature that is 1 for a line with the cue, and 0 for any other.
func cue(cues Cues, prior float64) Feature {
	name := cueNames[bits.TrailingZeros64(uint64(cues))]
	return flag(name, prior, func(c *Candidate) bool { return c.Cues.Any(cues) })
}

// flag makes a feature that is 1 for a line of which something holds, and 0 for any other.
func flag(name string, prior float64, holds func(*Candidate) bool) Feature {
	return Feature{
		Name:  name,
		Prior: prior,
		value: func(c *Candidate) float64 {
			if holds(c) {
				return 1
			}
			return 0
		},
	}
}

// count makes a feature that grows ever more slowly with a number.
func count(name string, prior float64, number func(*Candidate) int) Feature {
	return Feature{Name: name, Prior: prior, value: func(c *Candidate) float64 { return math.Log1p(float64(number(c))) }}
}

// Features lists all that counts. The cues are explained in cues.txt, and the rest beside the fields that they read.
var Features = sync.OnceValue(func() []Feature {
	const (
		longLine = 600
		// A step that prints a line this often has long been surviving it.
		routine = 200
	)
	return []Feature{
		cue(Exception, 3.2),
		cue(ErrorLabel, 2),
		cue(Crash, 2),
		cue(Verdict, 2),
		cue(Assertion, 1.2),
		cue(Complaint, 1.5),
		cue(Failure, 0.7),
		cue(Position, 1.5),
		cue(Difference, 1.5),
		cue(Bug, 1),
		cue(RootCause, 1),
		cue(Consequence, -0.7),
		cue(LastWords, -3.5),
		cue(Tally, -2),
		cue(Heading, -2),
		cue(Frame, -2),
		cue(Source, -2.5),
		cue(Advice, -3),
		cue(Aside, -2),
		cue(Echo, -2),
		cue(Pass, -2.5),
		cue(AllWell, -2),
		cue(Progress, -1.5),
		cue(CleanUp, -3),
		flag("signature", 2, func(c *Candidate) bool { return c.Known.Signature }),
		flag("diagnostic", 2, func(c *Candidate) bool {
			return c.Known.Diagnostic && !c.context.outlived && !c.context.inCleanUp
		}),
		flag("of-test", 2, func(c *Candidate) bool { return c.Known.OfTest }),
		flag("in-last-pass", -7, func(c *Candidate) bool { return c.InLastPass }),
		flag("info", -1, func(c *Candidate) bool { return c.Level == logline.Info }),
		flag("error", 0.5, func(c *Candidate) bool { return c.Level == logline.Error }),
		flag("fatal", 1, func(c *Candidate) bool { return c.Level == logline.Fatal }),
		flag("quiet", -1.5, func(c *Candidate) bool {
			return !c.Alarms() && !c.context.underHeading && !c.context.underVerdict
		}),
		flag("no-words", -4, func(c *Candidate) bool { return c.Words == 0 }),
		flag("few-words", -1, func(c *Candidate) bool { return c.Words <= 2 && !c.Cues.Any(Exception|Crash) }),
		flag("long", -1, func(c *Candidate) bool { return len(c.Line.Text) > longLine }),
		flag("indented", 0, func(c *Candidate) bool { return c.Indent > 0 }),
		count("to-last-words", -0.3, func(c *Candidate) int { return c.context.toLastWords }),
		count("ordinary-after", -0.4, func(c *Candidate) int { return c.context.ordinaryAfter }),
		count("grave-blocks-after", -0.2, func(c *Candidate) int { return c.context.graveBlocksAfter }),
		flag("well-after", -1.5, func(c *Candidate) bool { return c.context.wellAfter }),
		flag("outlived", -5, func(c *Candidate) bool { return c.context.outlived }),
		flag("ends-block", 1, func(c *Candidate) bool { return c.context.endsBlock }),
		flag("last-said", 0.7, func(c *Candidate) bool { return c.context.lastSaid }),
		count("grave-before", -0.7, func(c *Candidate) int { return c.context.graveBefore }),
		count("alarms-near", 0.3, func(c *Candidate) int { return c.context.alarmsNear }),
		flag("under-heading", 1, func(c *Candidate) bool { return c.context.underHeading }),
		flag("under-verdict", 0.7, func(c *Candidate) bool { return c.context.underVerdict }),
		flag("with-stack", 0.7, func(c *Candidate) bool { return c.context.withStack }),
		flag("epilogue", -1, func(c *Candidate) bool { return c.context.epilogue }),
		flag("in-clean-up", -5, func(c *Candidate) bool { return c.context.inCleanUp }),
		flag("named-again", 1, func(c *Candidate) bool { return c.context.namedAgain }),
		flag("second-exception", -1.5, func(c *Candidate) bool { return c.context.second }),
		flag("later-process", -3, (*Candidate).IsOfLaterProcess),
		flag("final", 0.7, func(c *Candidate) bool { return c.context.final }),
		flag("routine", -3, func(c *Candidate) bool { return c.context.repeats >= routine }),
		count("repeats", -0.3, func(c *Candidate) int { return c.context.repeats }),
	}
})

// Features fills values with the line's value for each of Features, and returns it.
func (c *Candidate) Features(values []float64) []float64 {
	for i, f := range Features() {
		values[i] = f.value(c)
	}
	return values
}

// Weights returns the trained weight of each of Features. One that the file lacks has its prior.
var Weights = sync.OnceValue(func() []float64 {
	trained := map[string]float64{}
	for row := range strings.Lines(weightTable) {
		if fields := strings.Fields(row); len(fields) >= 2 {
			if weight, err := strconv.ParseFloat(fields[1], 64); err == nil {
				trained[fields[0]] = weight
			}
		}
	}

	var weights []float64
	for _, f := range Features() {
		weight, known := trained[f.Name]
		if !known {
			weight = f.Prior
		}
		weights = append(weights, weight)
	}
	return weights
})
