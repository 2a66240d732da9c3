package github

import (
	"baton/internal/base/download"
	"baton/internal/base/pattern"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/result"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// maxPages has room for more jobs than any run has.
	maxPages  = 100
	maxAnswer = 32 << 20
	// maxFailures is how many requests may fail before GitHub is taken to be down.
	maxFailures = 3
)

// Run names a run, one of its attempts, or one of its jobs.
type Run struct {
	Site       *url.URL
	Repository string
	ID         int64
	// Attempt and Job are 0 unless the URL names one.
	Attempt int64
	Job     int64
}

// runPath matches the path of a run's page. Its groups are the repository, the run, and then the attempt or the job.
var runPath = pattern.Lazy(`^/([\w.-]+/[\w.-]+)/actions/runs/(\d{1,18})(?:/attempts/(\d{1,9})|/job/(\d{1,18}))?(?:/|$)`)

var errNotARun = errors.New("expected the URL of a run, such as https://github.com/OWNER/NAME/actions/runs/ID")

// ParseRun reads the URL of a run's or a job's page.
func ParseRun(address string) (Run, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.User != nil {
		return Run{}, errNotARun
	}
	m := runPath().FindStringSubmatch(parsed.Path)
	if m == nil {
		return Run{}, errNotARun
	}

	number := func(digits string) int64 {
		n, _ := strconv.ParseInt(digits, 10, 64) // A group that is absent gives 0.
		return n
	}
	host := strings.TrimPrefix(strings.ToLower(parsed.Host), "www.")
	return Run{
		Site:       &url.URL{Scheme: parsed.Scheme, Host: host},
		Repository: m[1],
		ID:         number(m[2]),
		Attempt:    number(m[3]),
		Job:        number(m[4]),
	}, nil
}

// Reader reads a run of GitHub Actions. It makes one request at a time, as GitHub's secondary rate limits want.
type Reader struct {
	Run Run
	// Token may be empty, for a public repository. GitHub then gives no logs.
	Token      string
	Policy     download.Policy
	Signatures []diagnose.Signature
	// Notices say what could not be read.
	Notices []string

	failures int
	passes   *passFinder
}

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

// lineInLog returns the annotation's line in its step's log, or 0 for an annotation of a file.
func (a annotation) lineInLog() int {
	if a.Path != ".github" {
		return 0
	}
	return a.Line
}

func (r *Reader) request(route string, limit int64) download.Request {
	request := download.Request{URL: APIRoot(r.Run.Site) + "/repos/" + r.Run.Repository + route, Limit: limit}
	if r.Token != "" {
		request.Authorization = "Bearer " + r.Token
	}
	return request
}

func (r *Reader) get(ctx context.Context, route string, into any) error {
	text, err := r.Policy.Text(ctx, r.request(route, maxAnswer))
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(text), into); err != nil {
		return fmt.Errorf("%s does not answer as GitHub's API does", APIRoot(r.Run.Site))
	}
	return nil
}

func isRefused(err error) bool {
	_, refused := errors.AsType[*download.Refused](err)
	return refused
}

// pages reads a list, whose last page is the first that is not full.
// With an error, it also returns the items of the earlier pages.
func pages[Page, Item any](ctx context.Context, r *Reader, route string, itemsOf func(Page) []Item) ([]Item, error) {
	separator := "?"
	if strings.Contains(route, "?") {
		separator = "&"
	}

	var all []Item
	for n := 1; n <= maxPages; n++ {
		var page Page
		if err := r.get(ctx, fmt.Sprintf("%s%sper_page=%d&page=%d", route, separator, perPage, n), &page); err != nil {
			return all, err
		}
		items := itemsOf(page)
		all = append(all, items...)
		if len(items) != perPage {
			break
		}
	}
	return all, nil
}

// jobs lists the jobs that the reader's Run names.
func (r *Reader) jobs(ctx context.Context) ([]job, error) {
	if r.Run.Job != 0 {
		var only job
		if err := r.get(ctx, fmt.Sprint("/actions/jobs/", r.Run.Job), &only); err != nil {
			return nil, err
		}
		return []job{only}, nil
	}

	route := fmt.Sprint("/actions/runs/", r.Run.ID)
	if r.Run.Attempt != 0 {
		route += fmt.Sprint("/attempts/", r.Run.Attempt)
	}
	jobs, err := pages(ctx, r, route+"/jobs", func(page jobsPage) []job { return page.Jobs })
	if err != nil {
		return nil, err
	}
	if len(jobs) > 0 {
		return jobs, nil
	}

	// A run that has failed without a job stands in for one. Its name, conclusion and page have the same keys as a job's.
	var run job
	if err := r.get(ctx, route, &run); err != nil {
		return nil, err
	}
	if run.Conclusion == "failure" || run.Conclusion == "startup_failure" {
		return []job{{Name: run.Name, Conclusion: "startup_failure", Page: run.Page}}, nil
	}
	return nil, nil
}

// Read returns a record of each job. It reads the failed jobs first, since a rate limit may leave no requests for the rest.
func (r *Reader) Read(ctx context.Context) ([]*diagnose.Record, error) {
	jobs, err := r.jobs(ctx)
	if refused, ok := errors.AsType[*download.Refused](err); ok {
		const advice = "check the URL, and that there is a token that may read it"
		return nil, fmt.Errorf("%s answers %d for that run; %s", r.Run.Site.Host, refused.Status, advice)
	}
	if err != nil {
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

	order := []result.Conclusion{result.Failure, result.Cancelled}
	// Without a token there are 60 requests an hour, too few to spend on the warnings of jobs that passed.
	if r.Token != "" {
		order = append(order, result.Success)
	}
	for _, conclusion := range order {
		for i, j := range jobs {
			if records[i].Conclusion != conclusion || j.ID == 0 {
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

// conclusionOf converts GitHub's conclusion of a job. A job that has not ended counts as skipped.
func conclusionOf(conclusion string) result.Conclusion {
	switch conclusion {
	case "success":
		return result.Success
	case "failure", "timed_out", "startup_failure":
		return result.Failure
	case "cancelled":
		return result.Cancelled
	default:
		return result.Skipped
	}
}

func recordOf(j job) *diagnose.Record {
	record := &diagnose.Record{Name: j.Name, Log: j.Page, Conclusion: conclusionOf(j.Conclusion)}
	if j.Conclusion == "startup_failure" {
		const message = "Invalid workflow file, by all signs: the run failed with no job. Its page says where."
		record.Annotate(result.Error, "", message)
	}
	for _, step := range j.Steps {
		if step.Conclusion == "failure" {
			record.FailedStep = step.Name
			record.FailedAt = step.Completed
			break
		}
	}
	return record
}

// fill adds a job's log and annotations to its record, as far as they can be had.
// Its error means that asking for more is no use.
func (r *Reader) fill(ctx context.Context, j job, record *diagnose.Record) error {
	hasLog := record.Conclusion == result.Failure || record.Conclusion == result.Cancelled && len(j.Steps) > 0
	if record.Conclusion != result.Success && r.Token == "" {
		r.notice("GitHub gives logs only for a token, so this goes by the annotations alone. With one, it can name the tests.")
	} else if hasLog {
		const missing = "Some logs are not there: they expire, a lost runner leaves none, and the token needs 'actions: read'."
		if err := r.tolerate(r.readLog(ctx, j, record), missing); err != nil {
			return err
		}
	}

	const missing = "Some annotations are not there; the token needs 'checks: read'."
	return r.tolerate(r.readAnnotations(ctx, j, record), missing)
}

// tolerate turns a refusal, and each of the first few failures to reach GitHub, into a notice. It returns any other error.
func (r *Reader) tolerate(err error, noticeIfRefused string) error {
	if isRefused(err) {
		r.notice(noticeIfRefused)
		return nil
	}
	if failed, ok := errors.AsType[*download.Unreachable](err); ok && !failed.Throttled && r.failures < maxFailures {
		r.failures++
		r.notice("Not all could be read: " + err.Error())
		return nil
	}
	return err
}

// readAnnotations adds a job's annotations to its record. With an error, it still adds those of the pages before it.
func (r *Reader) readAnnotations(ctx context.Context, j job, record *diagnose.Record) error {
	checkID := path.Base(cmp.Or(j.CheckRun, strconv.FormatInt(j.ID, 10)))
	route := "/check-runs/" + checkID + "/annotations"
	annotations, err := pages(ctx, r, route, func(page []annotation) []annotation { return page })

	// GitHub promises no order. Each has its line in its step's log, and for those of one step that is enough.
	slices.SortStableFunc(annotations, func(a, b annotation) int { return a.lineInLog() - b.lineInLog() })
	for _, a := range annotations {
		record.Annotate(severityOf(a.Level), "", a.Message)
	}
	return err
}
