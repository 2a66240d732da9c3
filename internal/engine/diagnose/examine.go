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

// Examine says more of a fault in which Baton saw only that a step failed. WriteLog
// writes the job's log as it is stored, and reported are the failures in the step's test reports.
// Passed is the sketch of the job's last pass, or nil.
func Examine(fault *result.Fault, step int, writeLog func(io.Writer), reported []result.Problem, mask func(string) string, own []Signature, passed *baseline.Sketch) {
	o := newOutput(passed)
	log := logline.NewSplitter(func(text []byte, number int64) {
		_, text = logline.CutTime(text)
		of, text := logline.CutStep(text)
		switch {
		case of != step, logline.HasPrefix(text, "##[step]"), bytes.HasSuffix(text, []byte(fault.Message)):
		case logline.HasPrefix(text, "##[error]"):
			o.annotate(unmarked(text), number)
		default:
			o.add(unmarked(text), number)
		}
	})
	writeLog(log)
	for i, test := range reported[:min(len(reported), maxTests)] { // which no masker has seen
		reported[i].Name, reported[i].Message = mask(test.Name), mask(test.Message)
	}
	o.reported = reported
	o.explain(fault, own, true)
}

// unmarked spells out the marker of a line that a step has annotated.
func unmarked(text []byte) []byte {
	spelt, _ := logline.SpellOut(logline.CutMarker(text))
	return spelt
}

// Exhausted renames the loss of a runner whose last readings show that it had run out of something.
func Exhausted(fault *result.Fault, last report.Readings) {
	const (
		scarceMemory = 50 // one part in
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
