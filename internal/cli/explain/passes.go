package explain

import (
	"baton/internal/engine/diagnose/baseline"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
)

// Passes are the sketches of the jobs in a baseline. A nil Passes has none.
type Passes struct {
	byName map[string]*baseline.Sketch
	// unnamed is set if the baseline is one log that does not say whose it is.
	unnamed *baseline.Sketch
}

// ReadPasses reads the logs of a pass, in any form that File reads logs in.
func ReadPasses(path string) (*Passes, error) {
	passes, err := readPath(path, passesInFolder, passesInText)
	if err != nil {
		return nil, err
	}
	if len(passes.byName) == 0 && passes.unnamed == nil {
		return nil, errors.New("it has no output of a step that passed")
	}
	return passes, nil
}

func passesInFolder(files fs.FS) (*Passes, error) {
	jobs, err := findLogs(files)
	if err != nil {
		return nil, err
	}
	if len(jobs) > maxJobs {
		return nil, errTooManyJobs
	}

	passes := &Passes{byName: map[string]*baseline.Sketch{}}
	for _, job := range jobs {
		log := baseline.NewLog()
		if err := job.copyTo(log, files); err != nil {
			return nil, err
		}
		passes.add(job.name, log.Sketch())
	}
	return passes, nil
}

func passesInText(_ string, text io.Reader) (*Passes, error) {
	c, err := recognise(text)
	if err != nil {
		return nil, err
	}
	if err := c.requireLog(); err != nil {
		return nil, err
	}

	passes := &Passes{byName: map[string]*baseline.Sketch{}}
	err = eachJob(c.text, func(job part) error {
		log := baseline.NewLog()
		if _, err := io.Copy(log, job.text); err != nil {
			return err
		}
		passes.add(job.name, log.Sketch())
		return nil
	})
	if err != nil {
		return nil, err
	}
	return passes, nil
}

func (p *Passes) add(job string, sketch *baseline.Sketch) {
	switch {
	case sketch.IsEmpty():
	case job == "":
		p.unnamed = sketch
	default:
		p.byName[asInArchive(job)] = sketch
	}
}

// ofJob returns the pass of a job whose name is known, or nil.
func (p *Passes) ofJob(name string) *baseline.Sketch {
	if p == nil {
		return nil
	}
	if sketch := p.byName[asInArchive(name)]; sketch != nil {
		return sketch
	}
	return p.unnamed
}

// ofFile returns the pass for a log that does not say whose it is.
// That is the only pass, or else that of the job after which the file is named.
func (p *Passes) ofFile(name string) *baseline.Sketch {
	if len(p.byName) == 1 {
		for _, only := range p.byName {
			return only
		}
	}
	title := strings.TrimSuffix(name, path.Ext(name))
	if m := numberedName().FindStringSubmatch(title); m != nil {
		title = m[2]
	}
	return p.ofJob(title)
}

// asInArchive leaves out of a job's name what GitHub drops or replaces when it makes a file's name of it.
func asInArchive(job string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(`/\:<>|*?"_ `, r) {
			return -1
		}
		return r
	}, job)
}
