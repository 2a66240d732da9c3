package project

import (
	"baton/internal/policy"
	"baton/internal/template"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Policy reads the project's baton.yml, if it has one. A mistake in it gives template.Problems.
func (p *Project) Policy() (policy.Policy, error) {
	text, err := ReadFile(filepath.Join(p.Root, filepath.FromSlash(policy.File)))
	if errors.Is(err, fs.ErrNotExist) {
		const misnamed = ".github/baton.yaml"
		if _, err := os.Stat(filepath.Join(p.Root, filepath.FromSlash(misnamed))); err == nil {
			return policy.Policy{}, template.Problems{{Pos: template.Pos{File: misnamed, Line: 1, Col: 1}, Message: "Baton reads only " + policy.File, Hint: "rename this file"}}
		}
		return policy.Policy{}, nil
	} else if err != nil {
		return policy.Policy{}, err
	}
	return policy.Parse(policy.File, text)
}
