package explain

import (
	"baton/internal/base/textfile"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxFiles = 50_000

// piece is a file of a job's log: all of it, or one step's.
type piece struct {
	path, step string
	number     int
}

// logsOf holds one job's files.
type logsOf struct {
	name         string
	whole, steps []piece
}

var errNoLogs = errors.New("it holds no .txt or .log file")

// stepWriter takes a job's log, and is told where a step begins if the files show that.
type stepWriter interface {
	io.Writer
	BeginStep(name string)
}

// folder reads GitHub's archive of a run's logs. That has N_JOB.txt for each job, or JOB/N_STEP.txt for each step, or both.
func (r Reader) folder(files fs.FS) (report.Explanation, error) {
	jobs, err := findLogs(files)
	if err != nil {
		return report.Explanation{}, err
	}
	var records []*diagnose.Record
	for _, job := range jobs {
		log := diagnose.NewComparedLog(&diagnose.Record{Name: job.name, Passed: r.Passes.ofJob(job.name)}, r.Signatures)
		if err := job.copyTo(log, files); err != nil {
			return report.Explanation{}, err
		}
		records = append(records, log.Close()...)
	}
	return r.explain(records), nil
}

func (job *logsOf) copyTo(log stepWriter, files fs.FS) error {
	pieces := job.whole
	if len(job.steps) > 0 { // which have the steps' names
		pieces = slices.SortedStableFunc(slices.Values(job.steps), func(a, b piece) int { return a.number - b.number })
	}
	for _, p := range pieces {
		if p.step != "" {
			log.BeginStep(p.step)
		}
		if err := copyText(log, files, p.path); err != nil {
			return fmt.Errorf("%s: %w", p.path, err)
		}
	}
	return nil
}

func copyText(to io.Writer, files fs.FS, name string) error {
	file, err := files.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, textfile.Decode(file))
	return err
}

func findLogs(files fs.FS) (jobs []*logsOf, err error) {
	var all []string
	var size int64
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch extension := path.Ext(name); {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "__MACOSX" || entry.Name() == ".git" || strings.Count(name, "/") > 2):
			return fs.SkipDir
		case entry.Type().IsRegular() && (extension == ".txt" || extension == ".log") && entry.Name() != "system.txt":
			info, err := entry.Info()
			all = append(all, name)
			if err != nil || len(all) > maxFiles {
				return cmp.Or(err, fmt.Errorf("it has more than %d logs", maxFiles))
			}
			size += min(info.Size(), MaxInput+1)
			if size > MaxInput || info.Size() < 0 {
				return errTooLarge
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, errNoLogs
	}
	numbered := regexp.MustCompile(`^-?(\d+)_(.+)`)
	byName := map[string]*logsOf{}
	// Whoever packs the folder again puts one more around it.
	top := path.Dir(slices.MinFunc(all, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") }))
	onlySteps := slices.Contains(all, path.Join(top, "1_Set up job.txt"))
	for _, name := range all {
		title := strings.TrimSuffix(path.Base(name), path.Ext(name))
		p := piece{path: name}
		m := numbered.FindStringSubmatch(title)
		if m != nil {
			p.number, _ = strconv.Atoi(m[1]) // it only orders the steps
			title = m[2]
		}
		if m != nil && (path.Dir(name) != top || onlySteps) {
			p.step = title
			title = path.Base(path.Dir(name))
		}
		if byName[title] == nil {
			byName[title] = &logsOf{name: title}
			jobs = append(jobs, byName[title])
		}
		if job := byName[title]; p.step != "" {
			job.steps = append(job.steps, p)
		} else {
			job.whole = append(job.whole, p)
		}
	}
	return jobs, nil
}
