package explain

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"baton/internal/engine/result"
	"io"
	"slices"
)

// compareText explains a log, or those that `gh run view --log` prints, each against its own pass.
func (r Reader) compareText(name string, text io.Reader) (report.Explanation, error) {
	var records []*diagnose.Record
	linesBefore := map[string]int64{}
	err := eachJob(text, func(job part) error {
		record := &diagnose.Record{Name: job.name, Passed: r.Passes.ofJob(job.name)}
		if job.name == "" {
			record.Name = name
			record.Passed = r.Passes.ofFile(name)
		}
		linesBefore[record.Name] = job.linesBefore

		log := diagnose.NewComparedLog(record, r.Signatures)
		_, err := io.Copy(log, job.text)
		if err != nil {
			return err
		}
		records = append(records, log.Close()...)
		return nil
	})
	if err != nil {
		return report.Explanation{}, err
	}

	explanation := r.explain(records)
	for i, finding := range explanation.Findings {
		shiftLines(&explanation.Findings[i], linesBefore[finding.Jobs[0]])
	}
	return explanation, nil
}

// shiftLines makes the numbers of lines in a job's part into numbers in the whole text.
func shiftLines(finding *report.Finding, by int64) {
	numbers := []*int64{&finding.LogLine}
	for _, problems := range [][]result.Problem{finding.Tests, finding.Errors} {
		for i := range problems {
			numbers = append(numbers, &problems[i].LogLine)
		}
	}
	for _, number := range numbers {
		if *number != 0 {
			*number += by
		}
	}
}

// explain explains the records, and adds a notice about the failed jobs for which the baseline had nothing.
func (r Reader) explain(records []*diagnose.Record) report.Explanation {
	explanation := diagnose.Explain(records, r.Signatures)
	if r.Passes == nil {
		return explanation
	}

	var unmatched []string
	for _, record := range records {
		failed := slices.ContainsFunc(explanation.Findings, func(f report.Finding) bool {
			return f.Cause != result.CauseCancelled && slices.Contains(f.Jobs, record.Name)
		})
		if failed && record.Passed == nil {
			unmatched = append(unmatched, record.Name)
		}
	}
	if unmatched != nil {
		notice := report.Notice{
			Summary: "The baseline has no job of this name, so there was nothing to compare with.",
			Jobs:    unmatched,
		}
		explanation.Notices = append(explanation.Notices, notice)
	}
	return explanation
}
