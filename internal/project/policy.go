package project

import (
	"baton/internal/policy"
	"errors"
	"io/fs"
	"path/filepath"
)

// Policy reads the project's baton.yml, if it has one. A mistake in it gives template.Problems.
func (p *Project) Policy() (policy.Policy, error) {
	text, err := ReadFile(filepath.Join(p.Root, filepath.FromSlash(policy.File)))
	if errors.Is(err, fs.ErrNotExist) {
		return policy.Policy{}, nil
	} else if err != nil {
		return policy.Policy{}, err
	}
	return policy.Parse(policy.File, text)
}
