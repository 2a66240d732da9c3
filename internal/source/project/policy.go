package project

import (
	"baton/internal/engine/policy"
	"baton/internal/workflow/schema"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MisnamedPolicy is a file that would be ignored, if ErrMisnamedPolicy did not say so.
const MisnamedPolicy = ".github/baton.yaml"

// ErrMisnamedPolicy is for a repository that has MisnamedPolicy in place of the right file.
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
	} else if err != nil {
		return policy.Policy{}, err
	}
	return policy.Parse(policy.File, text)
}
