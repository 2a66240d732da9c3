package project

import (
	"baton/internal/engine/result"
	"baton/internal/workflow"
	"errors"
)

// Bundle is a workflow with those that it calls, as they were when a run began. It is plain data.
type Bundle struct {
	Path string `json:"path"`
	// Files holds each of them by its Reference's FileName, and Unavailable why one could not be fetched.
	Files       map[string]workflow.File `json:"files"`
	Unavailable map[string]*result.Fault `json:"unavailable,omitempty"`
}

// Gather loads a workflow as Load does, and keeps all that it reads. A *result.Fault from read fails only the jobs that call the file.
func Gather(path, text string, read workflow.Reader) (Bundle, *workflow.Workflow, error) {
	b := Bundle{path, map[string]workflow.File{path: {Text: text}}, map[string]*result.Fault{}}
	w, _, err := load(path, text, func(target workflow.Reference) (workflow.File, error) {
		file, err := read(target)
		if fault, ok := errors.AsType[*result.Fault](err); ok {
			b.Unavailable[target.FileName()] = fault
		} else if err != nil {
			return file, err
		} else {
			b.Files[target.FileName()] = file
		}
		return b.read(target)
	}, nil)
	return b, w, err
}

// Load returns the workflow that Gather did.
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
