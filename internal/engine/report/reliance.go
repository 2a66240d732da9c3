package report

// Reliance is what a job's workflow shows of how its failure depends on other jobs.
type Reliance struct {
	// Jobs are those whose results the failed step reads, or whose outputs a failed expression reads.
	// They have the form of Job.Needs.
	Jobs []string
	// Whole says that the step or the expression can fail for no reason but those jobs.
	Whole bool
	// Forced says that the step ran because of those jobs' results, and is written to fail whatever else it does.
	Forced bool
}
