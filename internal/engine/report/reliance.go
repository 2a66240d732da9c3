package report

// Reliance is what a job's workflow shows of how its failure depends on other jobs.
type Reliance struct {
	// Jobs are those whose results the failed step reads, or whose outputs a failed expression does. They have the form of Job.Needs.
	Jobs []string
	// Whole says that the step or the expression has nothing else to fail for.
	Whole bool
	// Forced says that the step ran because of their results, and was written to fail after whatever else it does.
	Forced bool
}
