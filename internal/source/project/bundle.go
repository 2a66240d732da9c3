package project

import (
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"errors"
)

// Bundle is a workflow with those that it calls, as they were when a run began. It is plain data.
type Bundle struct {
	Path string `json:"path"`
	// Files holds each workflow by its Reference's FileName. Unavailable holds, by the same names, why one could not be fetched.
	Files       map[string]workflow.File `json:"files"`
	Unavailable map[string]*result.Fault `json:"unavailable,omitempty"`
}

// Gather loads a workflow as Project.Load does, and keeps all that it reads.
// A *result.Fault from read fails only the jobs that call the file.
func Gather(path, text string, read workflow.Reader) (Bundle, *workflow.Workflow, error) {
	b := Bundle{
		Path:        path,
		Files:       map[string]workflow.File{path: {Text: text}},
		Unavailable: map[string]*result.Fault{},
	}
	readAndKeep := func(target workflow.Reference) (workflow.File, error) {
		file, err := read(target)
		fault, unavailable := errors.AsType[*result.Fault](err)
		switch {
		case unavailable:
			b.Unavailable[target.FileName()] = fault
		case err != nil:
			return workflow.File{}, err
		default:
			b.Files[target.FileName()] = file
		}
		return b.read(target)
	}
	w, _, err := load(path, text, readAndKeep, nil)
	return b, w, err
}

// Load returns the same workflow as Gather did, from the bundle alone.
func (b Bundle) Load() (*workflow.Workflow, error) {
	w, _, err := load(b.Path, b.Files[b.Path].Text, b.read, nil)
	return w, err
}

func (b Bundle) read(target workflow.Reference) (workflow.File, error) {
	if fault := b.Unavailable[target.FileName()]; fault != nil {
		return workflow.File{}, errors.Join(fault, workflow.ErrUnavailable)
	}
	return b.Files[target.FileName()], nil
}
