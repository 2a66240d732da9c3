// Package github is the forge for github.com and Enterprise Server. It also reads runs of GitHub Actions.
package github

import (
	"baton/internal/base/download"
	"baton/internal/base/textfile"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/result"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	perPage = 100 // the most that GitHub gives
	// maxPages is above the jobs of any run.
	maxPages  = 100
	maxAnswer = 32 << 20
	maxLog    = 8 << 30
)

// Run names a run, one of its attempts, or one of its jobs.
type Run struct {
	Site             *url.URL
	Repository       string
	ID, Attempt, Job int64
}

// ParseRun reads the URL of a run's or a job's page.
func ParseRun(address string) (Run, error) {
	parsed, err := url.Parse(address)
	var m []string
	if err == nil && parsed.User == nil {
		m = regexp.MustCompile(`^/([\w.-]+/[\w.-]+)/actions/runs/(\d{1,18})(?:/attempts/(\d{1,9})|/job/(\d{1,18}))?(?:/|$)`).FindStringSubmatch(parsed.Path)
	}
	if m == nil {
		return Run{}, errors.New("expected the URL of a run, such as https://github.com/OWNER/NAME/actions/runs/ID")
	}
	number := func(digits string) int64 {
		n, _ := strconv.ParseInt(digits, 10, 64) // an absent one is 0
		return n
	}
	return Run{&url.URL{
		Scheme: parsed.Scheme,
		Host:   strings.TrimPrefix(strings.ToLower(parsed.Host), "www."),
	}, m[1], number(m[2]), number(m[3]), number(m[4])}, nil
}

// APIRoot returns where the REST API of a GitHub is.
func APIRoot(site *url.URL) string {
	if host := site.Host; host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		return "https://api." + host
	}
	return strings.TrimSuffix(site.String(), "/") + "/api/v3"
}

// Reader asks one thing at a time, as GitHub's secondary rate limits want.
type Reader struct {
	Run
	// Token may be empty, for a public repository. GitHub then gives no logs.
	Token      string
	Policy     download.Policy
	Signatures []diagnose.Signature
	// Notices say what could not be read.
	Notices []string

	failures int
	passes   *passFinder
}

// maxFailures is how many requests may fail before GitHub is taken to be down.
const maxFailures = 3

type job struct {
	ID         int64  `json:"id"`
	Name       string `json:"name"`
	Conclusion string `json:"conclusion"`
	Attempt    int    `json:"run_attempt"`
	CheckRun   string `json:"check_run_url"`
	Page       string `json:"html_url"`
	Steps      []struct {
		Name       string    `json:"name"`
		Conclusion string    `json:"conclusion"`
		Completed  time.Time `json:"completed_at"`
	} `json:"steps"`
}

type jobsPage struct {
	Jobs []job `json:"jobs"`
}

type annotation struct {
	Level   string `json:"annotation_level"`
	Message string `json:"message"`
	Path    string `json:"path"`
	Line    int    `json:"start_line"`
}

// lineInLog is 0 for an annotation of a file.
func (a annotation) lineInLog() int {
	if a.Path != ".github" {
		return 0
	}
	return a.Line
}

func (r *Reader) request(route string, limit int64) download.Request {
	request := download.Request{URL: APIRoot(r.Site) + "/repos/" + r.Repository + route, Limit: limit}
	if r.Token != "" {
		request.Authorization = "Bearer " + r.Token
	}
	return request
}

func (r *Reader) get(ctx context.Context, route string, into any) error {
	text, err := r.Policy.Text(ctx, r.request(route, maxAnswer))
	if err == nil && json.Unmarshal([]byte(text), into) != nil {
		return fmt.Errorf("%s does not answer as GitHub's API does", APIRoot(r.Site))
	}
	return err
}

// pages reads a list, whose last page is the first that is not full.
func pages[Page, Item any](ctx context.Context, r *Reader, route string, items func(Page) []Item) (all []Item, err error) {
	separator := "?"
	if strings.Contains(route, "?") {
		separator = "&"
	}
	for n := 1; n <= maxPages && err == nil && len(all) == (n-1)*perPage; n++ {
		var page Page
		err = r.get(ctx, fmt.Sprintf("%s%sper_page=%d&page=%d", route, separator, perPage, n), &page)
		all = append(all, items(page)...)
	}
	return all, err
}

func (r *Reader) jobs(ctx context.Context) ([]job, error) {
	route := fmt.Sprint("/actions/runs/", r.ID)
	if r.Job != 0 {
		one := []job{{}}
		return one, r.get(ctx, fmt.Sprint("/actions/jobs/", r.Job), &one[0])
	} else if r.Attempt != 0 {
		route += fmt.Sprint("/attempts/", r.Attempt)
	}
	jobs, err := pages(ctx, r, route+"/jobs", func(page jobsPage) []job { return page.Jobs })
	if err != nil || len(jobs) > 0 {
		return jobs, err
	}
	var run job // whose conclusion and page it shares
	err = r.get(ctx, route, &run)
	if run.Conclusion == "failure" || run.Conclusion == "startup_failure" {
		return []job{{Name: run.Name, Conclusion: "startup_failure", Page: run.Page}}, err
	}
	return nil, err
}

// Read returns a record of each job. Those that failed are read first, since a rate limit may leave no requests for the rest.
func (r *Reader) Read(ctx context.Context) ([]*diagnose.Record, error) {
	jobs, err := r.jobs(ctx)
	if refused, ok := errors.AsType[*download.Refused](err); ok {
		return nil, fmt.Errorf("%s answers %d for that run; check the URL, and that there is a token that may read it", r.Site.Host, refused.Status)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the run: %w", err)
	}
	r.passes = r.newPassFinder(ctx)
	records := make([]*diagnose.Record, len(jobs))
	for i, j := range jobs {
		records[i] = recordOf(j)
		if j.Conclusion == "" {
			r.notice("The run has not ended.")
		}
	}
	for _, conclusion := range []result.Conclusion{result.Failure, result.Cancelled, result.Success} {
		for i, j := range jobs {
			// Without a token there are 60 requests an hour, too few to spend on the warnings of jobs that passed.
			if records[i].Conclusion != conclusion || j.ID == 0 || conclusion == result.Success && r.Token == "" {
				continue
			}
			if err := r.fill(ctx, j, records[i]); err != nil {
				r.notice("Not all could be read: " + err.Error())
				return records, context.Cause(ctx)
			}
		}
	}
	return records, nil
}

func (r *Reader) notice(text string) {
	if !slices.Contains(r.Notices, text) {
		r.Notices = append(r.Notices, text)
	}
}

func recordOf(j job) *diagnose.Record {
	record := &diagnose.Record{
		Name: j.Name,
		Log:  j.Page,
		Conclusion: cmp.Or(map[string]result.Conclusion{
			"success":         result.Success,
			"failure":         result.Failure,
			"timed_out":       result.Failure,
			"startup_failure": result.Failure,
			"cancelled":       result.Cancelled,
		}[j.Conclusion], result.Skipped),
	}
	if j.Conclusion == "startup_failure" {
		record.Annotate(result.Error, "", "Invalid workflow file, by all signs: the run failed with no job. Its page says where.")
	}
	for _, step := range slices.Backward(j.Steps) {
		if step.Conclusion == "failure" {
			record.FailedStep = step.Name
			record.FailedAt = step.Completed
		}
	}
	return record
}

// fill passes over what is refused or fails. Its error means that asking for more is no use.
func (r *Reader) fill(ctx context.Context, j job, record *diagnose.Record) error {
	unless := func(err error, notice string) error {
		if _, refused := errors.AsType[*download.Refused](err); refused {
			r.notice(notice)
			return nil
		}
		if failed, ok := errors.AsType[*download.Unreachable](err); ok && !failed.Throttled && r.failures < maxFailures {
			r.failures++
			r.notice("Not all could be read: " + err.Error())
			return nil
		}
		return err
	}
	var err error
	if record.Conclusion != result.Success && r.Token == "" {
		r.notice("GitHub gives logs only for a token, so this goes by the annotations alone. With one, it can name the tests.")
	} else if record.Conclusion == result.Failure || record.Conclusion == result.Cancelled && len(j.Steps) > 0 {
		err = unless(r.readLog(ctx, j, record), "Some logs are not there: they expire, a lost runner leaves none, and the token needs 'actions: read'.")
	}
	if err != nil {
		return err
	}
	annotations, err := pages(ctx, r, fmt.Sprintf("/check-runs/%s/annotations", path.Base(cmp.Or(j.CheckRun, strconv.FormatInt(j.ID, 10)))), func(page []annotation) []annotation {
		return page
	})
	// GitHub promises no order. Each has its line in its step's log, and for those of one step that is enough.
	slices.SortStableFunc(annotations, func(a, b annotation) int { return a.lineInLog() - b.lineInLog() })
	for _, a := range annotations {
		record.Annotate(map[string]result.Severity{
			"failure": result.Error,
			"warning": result.Warning,
		}[a.Level], "", a.Message)
	}
	return unless(err, "Some annotations are not there; the token needs 'checks: read'.")
}

// readLog compares the log of a job that failed with that of its last pass.
func (r *Reader) readLog(ctx context.Context, j job, record *diagnose.Record) error {
	file, err := r.fetchLog(ctx, j.ID)
	if err != nil {
		return err
	}
	defer file.remove()
	if record.Conclusion == result.Failure {
		var problem string
		record.Passed, problem = r.passes.sketch(ctx, j)
		if problem != "" {
			r.notice(problem)
		}
	}
	log := diagnose.NewComparedLog(record, r.Signatures)
	defer log.Close()
	return file.copyTo(log)
}

// logFile is a job's log in a temporary file.
type logFile struct{ file *os.File }

// fetchLog follows a redirect to another host, which does not get the token.
func (r *Reader) fetchLog(ctx context.Context, jobID int64) (logFile, error) {
	file, err := os.CreateTemp("", "baton-")
	if err != nil {
		return logFile{}, fmt.Errorf("make room for a log: %w", err)
	}
	log := logFile{file}
	if err := r.Policy.Fetch(ctx, r.request(fmt.Sprintf("/actions/jobs/%d/logs", jobID), maxLog), file); err != nil {
		log.remove()
		return logFile{}, err
	}
	return log, nil
}

func (l logFile) copyTo(to io.Writer) error {
	_, err := io.Copy(to, textfile.Decode(io.NewSectionReader(l.file, 0, maxLog)))
	return err
}

func (l logFile) remove() {
	_ = l.file.Close()
	_ = os.Remove(l.file.Name())
}
