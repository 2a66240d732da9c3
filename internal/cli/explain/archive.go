package explain

import (
	"baton/internal/base/pattern"
	"baton/internal/base/textfile"
	"baton/internal/engine/diagnose"
	"baton/internal/engine/report"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	maxFiles = 50_000
	// maxFolderDepth is how deep logs are looked for: in a job's folder, in an archive that was packed again.
	maxFolderDepth = 3
)

// piece is one file of a job's log. It holds all of the log, or the part of one step.
type piece struct {
	path string
	// step is empty for a file that holds the whole log.
	step string
	// number is what the file's name starts with. It orders the steps.
	number int
}

// jobLogs holds the files of one job.
type jobLogs struct {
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
		record := &diagnose.Record{Name: job.name, Passed: r.Passes.ofJob(job.name)}
		log := diagnose.NewComparedLog(record, r.Signatures)
		if err := job.copyTo(log, files); err != nil {
			return report.Explanation{}, err
		}
		records = append(records, log.Close()...)
	}
	return r.explain(records), nil
}

// copyTo writes the job's log. It prefers the files of the steps, because only those give the steps' names.
func (job *jobLogs) copyTo(log stepWriter, files fs.FS) error {
	pieces := job.whole
	if len(job.steps) > 0 {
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

// findLogs returns the files of each job in an archive or a folder.
func findLogs(files fs.FS) ([]*jobLogs, error) {
	paths, err := listLogs(files)
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, errNoLogs
	}
	return groupByJob(paths), nil
}

// listLogs returns the paths of all the logs. It fails if they are too many, or too large together.
func listLogs(files fs.FS) ([]string, error) {
	var paths []string
	var size int64
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && holdsNoLogs(name) {
			return fs.SkipDir
		}
		if !isLog(entry) {
			return nil
		}

		info, err := entry.Info()
		if err != nil {
			return err
		}
		paths = append(paths, name)
		if len(paths) > maxFiles {
			return fmt.Errorf("it has more than %d logs", maxFiles)
		}
		// A zip file can claim any size, so the sum must not overflow.
		size += min(info.Size(), MaxInput+1)
		if size > MaxInput || info.Size() < 0 {
			return errTooLarge
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return paths, nil
}

func holdsNoLogs(folder string) bool {
	name := path.Base(folder)
	return name == "__MACOSX" || name == ".git" || depthOf(folder) > maxFolderDepth
}

// depthOf counts the parts of a path.
func depthOf(name string) int { return strings.Count(name, "/") + 1 }

func isLog(entry fs.DirEntry) bool {
	extension := path.Ext(entry.Name())
	return entry.Type().IsRegular() && (extension == ".txt" || extension == ".log") && entry.Name() != "system.txt"
}

// numberedName matches the name of a file in GitHub's archive, such as "2_Run tests". Its groups are the number and the rest.
var numberedName = pattern.Lazy(`^-?(\d+)_(.+)`)

// groupByJob tells from the path of each log which job it belongs to, and which step. There must be at least one path.
func groupByJob(paths []string) []*jobLogs {
	// Whoever packs the folder again puts one more around it, so the top is where the shallowest log is.
	top := path.Dir(slices.MinFunc(paths, func(a, b string) int { return depthOf(a) - depthOf(b) }))
	onlySteps := slices.Contains(paths, path.Join(top, "1_Set up job.txt"))

	var jobs []*jobLogs
	byName := map[string]*jobLogs{}
	for _, name := range paths {
		jobName := strings.TrimSuffix(path.Base(name), path.Ext(name))
		p := piece{path: name}
		if m := numberedName().FindStringSubmatch(jobName); m != nil {
			p.number, _ = strconv.Atoi(m[1]) // Too many digits give the largest number, which still orders the steps.
			jobName = m[2]
			if path.Dir(name) != top || onlySteps {
				p.step = m[2]
				jobName = path.Base(path.Dir(name))
			}
		}

		job := byName[jobName]
		if job == nil {
			job = &jobLogs{name: jobName}
			byName[jobName] = job
			jobs = append(jobs, job)
		}
		if p.step != "" {
			job.steps = append(job.steps, p)
		} else {
			job.whole = append(job.whole, p)
		}
	}
	return jobs
}
