package job

import (
	"baton/internal/engine/result"
	"baton/internal/job/command"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
)

// Limits on the size of command files.
const (
	maxAssignmentsSize = 64 << 20
	maxSummarySize     = 1 << 20
	maxArtifactsSize   = 1 << 20
)

// fileReader applies what a stage's process has written to its command files.
type fileReader struct {
	stage     *stage
	space     *workspace
	report    *reporter
	allowance *allowance
}

// applyAll applies every command file, and returns what was wrong with the first bad one.
// knownSizes holds the sizes of files by path, if the sandbox has sent them with the process's exit.
func (r fileReader) applyAll(knownSizes map[string]int64) error {
	sizes, err := r.sizes(knownSizes)
	if err != nil {
		return err
	}
	var firstFailure error
	for _, name := range [...]string{envFile, outputFile, stateFile, pathFile, summaryFile, artifactsFile} {
		path := r.stage.fileSet().path(name)
		if sizes[path] <= 0 {
			continue
		}
		err := r.apply(name, path)
		if err == nil {
			continue
		}
		if name == summaryFile {
			r.stage.record.report(result.Error, "The step's summary was dropped: "+err.Error())
		} else if firstFailure == nil {
			firstFailure = misuseFault(fmt.Sprintf("Cannot use $GITHUB_%s: %v", strings.ToUpper(name), err))
		}
	}
	return firstFailure
}

// sizes returns the size of each command file, by path. It asks for all at once,
// since most of the files are empty, and in a container each look is a round trip.
func (r fileReader) sizes(known map[string]int64) (map[string]int64, error) {
	paths := r.stage.fileSet().paths()
	allKnown := true
	for _, path := range paths {
		if _, ok := known[path]; !ok {
			allKnown = false
		}
	}
	if allKnown {
		return known, nil
	}

	measured, err := r.space.box.Sizes(paths...)
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int64, len(paths))
	for i, path := range paths {
		sizes[path] = measured[i]
	}
	return sizes, nil
}

// apply reads one command file and applies it. A step may have removed the file.
func (r fileReader) apply(name, path string) error {
	text, err := r.space.readText(path, sizeLimitOf(name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if text == "" {
		return nil
	}
	switch name {
	case pathFile:
		return r.addPaths(text)
	case summaryFile:
		return r.stage.record.addSummary(text)
	case artifactsFile:
		return r.declareSubjects(text)
	}
	// The assignments before a bad line count, even though the line fails the step.
	assignments, err := command.ParseAssignments(text, maxAssignments+1)
	if err := r.allowance.spend(len(assignments), len(text)); err != nil {
		return err
	}
	for _, a := range assignments {
		assign(r.stage, name, a)
	}
	return err
}

func (r fileReader) addPaths(text string) error {
	for folder := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if err := r.allowance.spend(1, len(folder)); err != nil {
			return err
		}
		if err := r.stage.vars.addPathFromStep(strings.Clone(folder)); err != nil { // A part would keep all of text in memory.
			return err
		}
	}
	return nil
}

func sizeLimitOf(file string) int {
	switch file {
	case summaryFile:
		return maxSummarySize
	case artifactsFile:
		return maxArtifactsSize
	}
	return maxAssignmentsSize
}

// assign applies one assignment of envFile, outputFile or stateFile.
func assign(s *stage, file string, a command.Assignment) {
	switch {
	case file == outputFile:
		s.outputs.SetString(a.Name, a.Value)
	case file == stateFile:
		s.saveState(a.Name, a.Value)
	case strings.EqualFold(a.Name, "NODE_OPTIONS"):
		s.record.report(result.Error, "NODE_OPTIONS cannot be set for later steps; set it under 'env'")
	default:
		s.vars.set(a.Name, a.Value)
	}
}

// declareSubjects adds the files and images that the text of artifactsFile names to the job's result.
func (r fileReader) declareSubjects(text string) error {
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if err := r.declareSubject(line); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}

func (r fileReader) declareSubject(line string) error {
	declared, err := command.ParseDeclaration(line)
	if err != nil {
		return err
	}
	if declared.Image != "" {
		return r.report.addSubject(result.Subject{Name: declared.Image, Digest: declared.Digest, Kind: "oci"})
	}

	path := r.space.absolute(r.stage.mounts.outward(declared.Path))
	if info, err := r.space.stat(path); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("'%s' is not a file; a relative path starts at the workspace", declared.Path)
	}
	digest, err := r.space.digest(path)
	if err != nil {
		return err
	}
	return r.report.addSubject(result.Subject{Name: filepath.Base(path), Digest: fmt.Sprintf("sha256:%x", digest), Kind: "file"})
}
