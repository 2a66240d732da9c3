package diagnose

import (
	"baton/internal/engine/diagnose/logline"
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/result"
	"bytes"
	"slices"
	"strings"
	"time"
)

// maxLoggedJobs bounds how many jobs one text may name.
const maxLoggedJobs = 2000

// Log reads text of any size in constant memory.
// The text may be a plain log, a job's log from GitHub or Baton, or what `gh run view --log` prints.
type Log struct {
	lines   *logline.Splitter
	own     []Signature
	records []*Record
	output  output
	// record, step and open are the job, the step and the failure that the lines now belong to.
	record *Record
	step   string
	open   *failure

	numbering logline.Numbering
	// named is set if the lines come with their step's name.
	named bool
	// inScript is set within GitHub's echo of a step's script and environment.
	inScript bool
	masks    logline.Masks
}

// NewLog returns a reader that fills a record.
func NewLog(record *Record, own []Signature) *Log {
	l := &Log{own: own, records: []*Record{record}, record: record}
	l.output = newOutput(record.Passed)
	l.lines = logline.NewSplitter(l.readLine)
	return l
}

// Write takes the next piece of the text. It never fails.
func (l *Log) Write(p []byte) (int, error) { return l.lines.Write(p) }

// BeginStep starts the next step of a log that comes in one piece for each step.
func (l *Log) BeginStep(name string) {
	l.lines.Flush()
	l.beginStep(name)
	l.named = true
}

// Close returns the record, and those of any other jobs that the text named.
func (l *Log) Close() []*Record {
	l.lines.Flush()
	l.endJob()
	for _, r := range l.records {
		r.hide(l.masks)
	}
	return l.records
}

func (l *Log) readLine(text []byte, number int64) {
	stamp, text := logline.CutTime(text)
	if stamp == nil {
		stamp, text = l.cutNames(text)
	}
	_, text = l.numbering.CutStep(stamp, text, number)

	switch {
	case logline.HasPrefix(text, "##["):
		l.readMarked(stamp, text, number)
	case l.inScript:
		// A script may hold the text of an error that it did not print.
	case logline.HasPrefix(text, logline.PostJobCleanup) && !l.named:
		l.beginStep("Post job cleanup")
	case logline.HasPrefix(text, logline.FinalCleanup):
		l.record.cleanedUp = true
	case logline.HasPrefix(text, logline.AddMask):
		l.masks.Add(text)
	case isRunnersError(text): // A copy from the browser has no markers.
		l.addError(stamp, text, number)
	default:
		l.output.add(text, number)
	}
}

// runnersErrors are the starts of the errors that GitHub's runner and its container hooks print.
var runnersErrors = []string{
	"Process completed with exit code",
	"failed to run script step",
	"ScriptExecutorError",
	"Executing the custom container implementation",
	"The operation was canceled.",
}

// isRunnersError reports whether a line is one of runnersErrors, after up to two labels "Error: ".
func isRunnersError(text []byte) bool {
	// Every line comes through here, and the first letter rules out most.
	// The errors that start with another letter therefore count only after a label.
	if len(text) == 0 || text[0] != 'E' && text[0] != 'P' && text[0] != 'T' {
		return false
	}
	text = bytes.TrimPrefix(text, []byte("Error: "))
	text = bytes.TrimPrefix(text, []byte("Error: "))
	return slices.ContainsFunc(runnersErrors, func(start string) bool { return logline.HasPrefix(text, start) })
}

// cutNames reads a line as gh prints it, and moves on to the job and the step that it names.
func (l *Log) cutNames(text []byte) (stamp, rest []byte) {
	names, rest, found := logline.CutNames(text)
	if !found {
		return nil, text
	}
	if string(names.Job) != l.record.Name && len(l.records) < maxLoggedJobs {
		l.endJob()
		i := slices.IndexFunc(l.records, func(r *Record) bool { return r.Name == string(names.Job) })
		if i < 0 {
			i = len(l.records)
			l.records = append(l.records, &Record{Name: string(names.Job)})
		}
		l.record = l.records[i]
	}

	l.named = string(names.Step) != "UNKNOWN STEP"
	if l.named && string(names.Step) != l.step {
		l.beginStep(string(names.Step))
	}
	return names.Stamp, rest
}

// readMarked reads a line that starts with a marker such as "##[error]".
func (l *Log) readMarked(stamp, text []byte, number int64) {
	marker, rest := logline.CutMarker(text)
	l.inScript = false
	switch string(marker) {
	case "step":
		l.beginStep(string(rest))
	case "group":
		l.inScript = logline.HasPrefix(rest, "Run ") && !l.numbering.IsNumbered()
		if l.inScript && !l.named {
			l.beginStep(string(rest))
		}
	case "error":
		l.addError(stamp, rest, number)
	case "warning":
		if len(l.record.warnings) < maxMessages {
			l.record.warn(message{text: string(rest), number: number, step: l.step})
		}
		l.output.add(unmarked(text), number)
	}
}

func (l *Log) addError(stamp, text []byte, number int64) {
	l.record.logged = true
	f := l.record.addError(message{text: string(text), number: number, step: l.step})
	if f == nil {
		return
	}
	f.at, _ = time.Parse(time.RFC3339, string(stamp)) // A line without a time gives the zero time.
	l.open = f
	if f.fault.ExitCode == nil {
		l.output.annotate(text, number)
	} else if !f.examined {
		l.output.brief = len(l.record.failures) == maxFailures
		f.read(&l.output, l.own, true)
		l.output.reset()
	}
}

func (l *Log) beginStep(name string) {
	if l.open != nil && !l.open.examined {
		l.open.read(&l.output, l.own, true)
	}
	// What a runner cleans up after it was told to stop says nothing of why.
	wasStopped := l.record.interrupted || len(l.record.verdicts) > 0
	if wasStopped && l.record.end == nil {
		l.readEnd()
	}

	l.step = name
	l.open = nil
	l.inScript = false
	l.output.reset()
}

// readEnd keeps what the present step's output shows, in case no error explains the job's end.
func (l *Log) readEnd() {
	l.record.end = &failure{fault: result.Fault{Step: l.step}}
	l.record.end.read(&l.output, l.own, false)
}

func (l *Log) endJob() {
	if !l.record.logged && !l.record.cleanedUp {
		l.readUnmarkedVerdicts()
	}
	if l.record.end == nil {
		l.readEnd()
	}
	l.beginStep("")
}

// readUnmarkedVerdicts finds the CI system's words among the job's own. It is for a paste, which has no markers.
func (l *Log) readUnmarkedVerdicts() {
	if tests, _ := l.output.tests.Failed(); len(tests) > 0 {
		return
	}

	lines := l.output.kept.Lines()
	var verdicts []sighting
	for _, each := range lines[max(len(lines)-pasteLines, 0):] {
		c := rank.Read(each.Text)
		if _, isDiagnostic := diagnosticIn(&c); isDiagnostic {
			return
		}
		if c.Cues.Any(rank.AllWell) {
			verdicts = nil
		} else if s := verdictIn(each.Text); s != nil && !c.Cues.Any(rank.Aside) {
			m := message{text: each.Text, number: each.Number, step: l.step}
			verdicts = append(verdicts, sighting{signature: s, message: m, unmarked: true})
		}
	}
	l.record.errors += len(verdicts)
	l.record.verdicts = append(l.record.verdicts, verdicts...)
}

// hide removes the values that the job asked to have masked from all that the record has kept.
func (r *Record) hide(masks []string) {
	hide := func(text *string) {
		for _, secret := range masks {
			*text = strings.ReplaceAll(*text, secret, "***")
		}
	}

	for _, f := range append(slices.Clip(r.failures), r.end) {
		for _, text := range f.fault.Texts() {
			hide(text)
		}
		for i := range f.messages {
			hide(&f.messages[i].text)
		}
	}
	for i := range r.warnings {
		hide(&r.warnings[i].text)
		hide(&r.warnings[i].step)
	}
	for i := range r.verdicts {
		hide(&r.verdicts[i].message.text)
		hide(&r.verdicts[i].message.step)
	}
}
