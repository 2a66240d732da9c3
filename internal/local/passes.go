package local

import (
	"baton/internal/engine/diagnose/baseline"
	"baton/internal/job"
	"baton/internal/local/history"
)

// passes implements job.Passes for the jobs of one repository.
type passes struct {
	files *history.Passes
	// storageKey names the repository as its caches do.
	storageKey func(server, name string) string
}

func (p passes) key(spec *job.Spec) string {
	github := spec.Contexts.Get("github")
	repository := p.storageKey(github.At("server_url").String(), github.At("repository").String())
	return baseline.Key(repository, spec.PassKey)
}

func (p passes) Last(spec *job.Spec) []byte {
	return p.files.Last(p.key(spec))
}

func (p passes) Keep(spec *job.Spec, sketch []byte) error {
	return p.files.Keep(p.key(spec), sketch)
}
