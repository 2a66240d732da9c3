package project

import (
	"baton/internal/engine/policy"
	"baton/internal/workflow/schema"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MisnamedPolicy is the likely misspelling of policy.File. Baton reports such a file, rather than ignore it.
const MisnamedPolicy = ".github/baton.yaml"

// ErrMisnamedPolicy returns the error for a repository that has MisnamedPolicy in place of the right file.
func ErrMisnamedPolicy() error {
	return schema.Problems{{
		Pos:     schema.Pos{File: MisnamedPolicy, Line: 1, Col: 1},
		Message: "Baton reads only " + policy.File,
		Hint:    "rename this file",
	}}
}

// Policy reads the project's baton.yml, if it has one. A mistake in it gives schema.Problems.
func (p *Project) Policy() (policy.Policy, error) {
	text, err := ReadFile(filepath.Join(p.Root, filepath.FromSlash(policy.File)))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Join(p.Root, filepath.FromSlash(MisnamedPolicy))); err == nil {
			return policy.Policy{}, ErrMisnamedPolicy()
		}
		return policy.Policy{}, nil
	}
	if err != nil {
		return policy.Policy{}, err
	}
	return policy.Parse(policy.File, text)
}
