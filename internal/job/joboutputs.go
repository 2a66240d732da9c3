package job

import (
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"baton/internal/workflow/expr"
	"baton/internal/workflow/schema"
	"fmt"
)

// maxOutputBytes is GitHub's limit on one job's outputs.
const maxOutputBytes = 1 << 20

// reportOutputs evaluates the job's outputs and its environment's URL, and reports those that hold no secret.
func reportOutputs(definition *workflow.Job, scope expr.Scope, secrets *redactor, report *reporter) error {
	report.update(func(job *result.Job) { job.Outputs = map[string]string{} })
	size := 0
	for name, output := range definition.Outputs.Entries() {
		value, err := output.Eval(scope)
		if err != nil {
			return err
		}
		text := value.Text()
		size += len(text)
		switch {
		case size > maxOutputBytes:
			return schema.Problems{{
				Pos:     output.Pos,
				Message: "The job's outputs exceed 1 MiB",
				Hint:    "pass large data as an artifact",
			}}
		case secrets.holds(text):
			report.notice(fmt.Sprintf("Skip output '%s' since it may contain secret.", name.Text()))
		case text != "":
			report.update(func(job *result.Job) { job.Outputs[name.Text()] = text })
		}
	}

	url, err := definition.Environment.Get("url").Eval(scope)
	if err != nil {
		return err
	}
	if len(url.Text()) > maxTextLength {
		report.notice(fmt.Sprintf("The environment's URL was dropped, since it has more than %d bytes.", maxTextLength))
	} else if !secrets.holds(url.Text()) {
		report.update(func(job *result.Job) { job.EnvironmentURL = url.Text() })
	}
	return nil
}
