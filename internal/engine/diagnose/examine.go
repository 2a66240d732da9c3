package diagnose

import (
	"baton/internal/base/bytesize"
	"baton/internal/engine/diagnose/baseline"
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"bytes"
	"io"
)

// FailedStep is what there is to examine of a step that has failed.
type FailedStep struct {
	Number int
	// WriteLog writes the job's log as it is stored.
	WriteLog func(io.Writer)
	// Reported are the failures in the step's test reports, and Mask hides the secrets in them.
	Reported []result.Problem
	Mask     func(string) string
	// Signatures are the repository's own.
	Signatures []Signature
	// LastPass is the sketch of the job's last pass, or nil.
	LastPass *baseline.Sketch
}

// Examine adds what a step's output shows to a fault in which Baton saw only that the step failed.
func Examine(fault *result.Fault, step FailedStep) {
	o := newOutput(step.LastPass)
	log := logline.NewSplitter(func(text []byte, number int64) {
		_, text = logline.CutTime(text)
		stepOfLine, text := logline.CutStep(text)
		switch {
		case stepOfLine != step.Number, logline.HasPrefix(text, "##[step]"), bytes.HasSuffix(text, []byte(fault.Message)):
			// The line is another step's, or Baton's own.
		case logline.HasPrefix(text, "##[error]"):
			o.annotate(unmarked(text), number)
		default:
			o.add(unmarked(text), number)
		}
	})
	step.WriteLog(log)

	// The log is masked already, but the reports come straight from files.
	reported := step.Reported
	for i, test := range reported[:min(len(reported), maxTests)] {
		reported[i].Name = step.Mask(test.Name)
		reported[i].Message = step.Mask(test.Message)
	}
	o.reported = reported
	o.explain(fault, step.Signatures, true)
}

// unmarked spells out the marker of a line that a step has annotated.
func unmarked(text []byte) []byte {
	spelt, _ := logline.SpellOut(logline.CutMarker(text))
	return spelt
}

// Exhausted changes the cause of a lost runner's fault, if its last readings show that it had run out of memory or disk.
func Exhausted(fault *result.Fault, last report.Readings) {
	const (
		scarceMemory = 50 // Memory is scarce when less than one part in this many is free.
		scarceDisk   = 16 << 20
	)
	switch {
	case fault.Cause != result.CauseRunnerLost || last.MemoryTotal == 0:
	case last.MemoryAvailable < last.MemoryTotal/scarceMemory:
		fault.Cause = result.CauseOutOfMemory
		fault.Likely = true
		fault.Advice = "give the job a memory limit, so that it dies and not the runner"
		fault.Message += ", after its free memory fell to " + bytesize.Format(last.MemoryAvailable)
	case last.DiskFree < scarceDisk:
		fault.Cause = result.CauseDiskFull
		fault.Likely = true
		fault.Advice = "free some space on the runner"
		fault.Message += ", after its disk filled"
	}
}

// Rank ranks the lines of a log of one step, as Examine would. It is for training the weights.
func Rank(log []byte, passed *baseline.Sketch) rank.Ranking {
	o := newOutput(passed)
	lines := logline.NewSplitter(func(text []byte, number int64) {
		_, text = logline.CutTime(text)
		text = unmarked(text)
		if !isRunnersError(text) {
			o.add(text, number)
		}
	})
	_, _ = lines.Write(log) // It never fails.
	lines.Flush()
	return o.rank(passed).lines
}
