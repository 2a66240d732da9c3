package job

import (
	"baton/internal/base/logs"
	"baton/internal/engine/result"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// GitHub's limits on what one job reports.
const (
	maxAnnotationsPerJob = 50
	maxSummaries         = 20
	maxSubjects          = 500
)

// reporter builds the job's result. It is safe for concurrent use, since background steps share it with the foreground.
type reporter struct {
	log *jobLog

	// mu guards job, which is Progress.Report, and summaries, which is Progress.Summaries.
	mu        sync.Mutex
	job       *result.Job
	summaries *int
}

// update changes the result under the lock.
func (r *reporter) update(change func(job *result.Job)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(r.job)
}

// conclusion returns how the job would conclude if it ended now.
func (r *reporter) conclusion() result.Conclusion {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.job.Conclusion, result.Success)
}

// fault returns the job's one cause, or nil if it has none so far.
func (r *reporter) fault() *result.Fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.job.Fault
}

// blame makes fault the job's one cause, unless the job has one. It reports whether it did.
func (r *reporter) blame(fault *result.Fault) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.job.Fault != nil {
		return false
	}
	r.job.Fault = fault
	r.job.Conclusion = conclusionOf(fault)
	return true
}

// abort blames and logs an error that belongs to no step.
func (r *reporter) abort(err error) {
	if fault := Classify(err); r.blame(fault) {
		r.log.say(noStep, logs.ErrorMarker, describe(fault))
	}
}

// isEcho reports whether a step's fault only follows from the job's. A full disk
// fails the clean-up steps too, and a lost sandbox fails the background steps.
func (r *reporter) isEcho(fault *result.Fault) bool {
	first := r.fault()
	if first == nil || first.Cause != fault.Cause {
		return false
	}
	return fault.Cause == result.CauseExecutor || fault.Cause == result.CauseDiskFull || fault.SandboxLost
}

// remember keeps, for the end of the run, something that did not fail the job. It reports whether it did.
func (r *reporter) remember(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.job.Notices) >= maxNotices || slices.Contains(r.job.Notices, text) {
		return false
	}
	r.job.Notices = append(r.job.Notices, text)
	return true
}

// notice remembers a warning and logs it, once.
func (r *reporter) notice(text string) {
	if r.remember(text) {
		r.log.say(noStep, logs.WarningMarker, text)
	}
}

// addStep adds a step that has only its number, and returns it.
func (r *reporter) addStep() result.Step {
	r.mu.Lock()
	defer r.mu.Unlock()
	step := result.Step{Number: len(r.job.Steps) + 1}
	r.job.Steps = append(r.job.Steps, step)
	return step
}

// addAnnotation keeps an annotation, unless the job has as many as it may.
func (r *reporter) addAnnotation(a result.Annotation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.job.Annotations) < maxAnnotationsPerJob {
		r.job.Annotations = append(r.job.Annotations, a)
	}
}

func (r *reporter) countAnnotations() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.job.Annotations)
}

// countSummary counts one more step summary. It returns an error if that is one too many.
func (r *reporter) countSummary() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	*r.summaries++
	if *r.summaries > maxSummaries {
		return fmt.Errorf("a job may have %d summaries", maxSummaries)
	}
	return nil
}

// addSubject keeps a file or an image that a step has declared. Subjects stay sorted by name.
func (r *reporter) addSubject(subject result.Subject) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	i, declared := slices.BinarySearchFunc(r.job.Subjects, subject.Name, func(other result.Subject, name string) int {
		return strings.Compare(other.Name, name)
	})
	switch {
	case len(subject.Name) > maxNameLength:
		return fmt.Errorf("a subject's name may have %d bytes", maxNameLength)
	case declared && r.job.Subjects[i].Digest != subject.Digest:
		return fmt.Errorf("'%s' was already declared with another digest", subject.Name)
	case declared:
		r.job.Subjects[i] = subject
	case len(r.job.Subjects) >= maxSubjects:
		return fmt.Errorf("a job may declare %d subjects", maxSubjects)
	default:
		r.job.Subjects = slices.Insert(r.job.Subjects, i, subject)
	}
	return nil
}

// subjects returns a copy of the subjects declared so far.
func (r *reporter) subjects() []result.Subject {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.job.Subjects)
}

// final returns the result of a job that has ended. It masks the result once more, with the secrets that were added late.
func (r *reporter) final() result.Job {
	r.mu.Lock()
	defer r.mu.Unlock()
	job := *r.job
	job.Conclusion = cmp.Or(job.Conclusion, result.Success)
	job.Ended = time.Now()
	for _, text := range textsOf(&job) {
		*text = shorten(r.log.secrets.hideText(*text), maxTextLength)
	}
	for i := range job.Steps {
		job.Steps[i].Summary = r.log.secrets.hideText(job.Steps[i].Summary)
	}
	return job
}

// textsOf points at all the text in a result that could hold a secret, but for the summaries.
func textsOf(job *result.Job) []*string {
	var texts []*string
	if job.Fault != nil {
		texts = job.Fault.Texts()
	}
	for i := range job.Notices {
		texts = append(texts, &job.Notices[i])
	}
	for i := range job.Steps {
		texts = append(texts, &job.Steps[i].Name)
	}
	for i := range job.Annotations {
		texts = append(texts, &job.Annotations[i].Message, &job.Annotations[i].Title, &job.Annotations[i].File)
	}
	for i := range job.Subjects {
		texts = append(texts, &job.Subjects[i].Name)
	}
	return texts
}
