package diagnose

import (
	"baton/internal/engine/diagnose/rank"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"cmp"
	"fmt"
	"strings"
)

// unexplained is the message of a failure that has no exit code, and no signature.
const unexplained = "It failed"

// summarise says in one line which step failed, and quotes what shows why.
func summarise(fault *result.Fault, finding report.Finding) string {
	subject := stepName(Redact(fault.Step), "A step")
	detail := detailOf(finding)
	switch {
	case fault.ExitCode != nil && fault.Message == result.ExitMessage(*fault.ExitCode):
		return joined(fmt.Sprintf("%s failed with exit code %d", subject, *fault.ExitCode), detail)
	case fault.Message == unexplained:
		// The message adds nothing to the detail.
	case fault.Signature != "":
		detail = joined(fault.Message, namingLine(fault))
	case detail == "" || strings.Contains(fault.Message, detail):
		detail = fault.Message
	default:
		detail = joined(strings.TrimSuffix(fault.Message, "."), detail)
	}
	if fault.Step == "" || fault.Cause == result.CauseCancelled {
		return cmp.Or(detail, unexplained)
	}
	return joined(subject, cmp.Or(detail, unexplained))
}

// stepName makes a step the subject of a sentence. It returns fallback for a step whose name is not known.
func stepName(name, fallback string) string {
	if name == "" {
		return fallback
	}
	return "Step '" + name + "'"
}

// joined puts a colon between two texts, if the second is not empty.
func joined(first, second string) string {
	if second == "" {
		return first
	}
	return first + ": " + second
}

// detailOf quotes the error, or names the first failed test.
// It redacts each part by itself, since some secrets are known by how their line starts.
func detailOf(finding report.Finding) string {
	tests := ""
	switch {
	case finding.TestCount == 1:
		tests = finding.Tests[0].Name + " failed"
	case finding.TestCount > 1:
		tests = fmt.Sprintf("%d tests failed, first %s", finding.TestCount, finding.Tests[0].Name)
	}
	if len(finding.Errors) == 0 {
		if tests == "" {
			return ""
		}
		return joined(tests, quoted(finding.Tests[0].Message))
	}

	first := finding.Errors[0]
	first.Message = quoted(first.Message)
	first.Location = shortened(first.Location)
	if tests != "" {
		return fmt.Sprintf("%s (%s)", first.Detail(), tests)
	}
	return first.Detail()
}

// namingLine returns the line by which a signature named the cause, or "".
func namingLine(fault *result.Fault) string {
	if fault.Signature == killedSignature || fault.Cause == result.CauseCancelled || len(fault.Evidence) == 0 {
		return ""
	}
	first, _, _ := strings.Cut(fault.Evidence[0], "\n")
	if verdictIn(first) != nil {
		// A CI system goes on with the same advice each time.
		first, _, _ = strings.Cut(first, ". ")
	}
	return quoted(rank.Read(first).Body)
}

// quoted makes one line of a job's output safe to repeat.
func quoted(text string) string {
	return redactLines([]string{text})[0]
}

// shortened drops the first folders of a long path, which would push the message out of sight.
func shortened(location string) string {
	const longest = 60
	if len(location) <= longest {
		return location
	}
	end := location[len(location)-longest:]
	if folder := strings.IndexAny(end, `/\`); folder >= 0 {
		return "..." + end[folder:]
	}
	return location
}
