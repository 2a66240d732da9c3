package job

import (
	"baton/internal/base/textfile"
	"baton/internal/engine/result"
	"baton/internal/job/command"
	"baton/internal/sandbox"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The command files, each named as its member of the github context.
const (
	envFile           = "env"
	pathFile          = "path"
	outputFile        = "output"
	stateFile         = "state"
	summaryFile       = "step_summary"
	artifactsFile     = "artifacts"
	artifactsListFile = "artifacts_list"
)

var commandFiles = [...]string{envFile, pathFile, outputFile, stateFile, summaryFile, artifactsFile, artifactsListFile}

const (
	maxAssignmentsSize = 64 << 20
	maxSummarySize     = 1 << 20
	maxSummaries       = 20
	maxArtifactsSize   = 1 << 20
	maxSubjects        = 500
)

var errTooLarge = errors.New("it is too large")

// fileSet is the command files of one stage.
type fileSet struct {
	suffix string
	// create makes them, once. It returns how many subjects the list in them has.
	create func() (int, error)
}

func (r *runner) newFileSet() *fileSet {
	set := &fileSet{suffix: "_" + strconv.FormatInt(r.fileSets.Add(1), 10)}
	set.create = sync.OnceValues(func() (int, error) { return r.writeFileSet(set) })
	return set
}

func (r *runner) commandFolder() string {
	return filepath.Join(r.layout.Temp, "_runner_file_commands")
}

func (r *runner) pathOf(set *fileSet, name string) string {
	return filepath.Join(r.commandFolder(), name+set.suffix)
}

func (r *runner) writeFileSet(set *fileSet) (int, error) {
	subjects := r.sortedSubjects()
	return len(subjects), r.sandbox.WriteFiles(r.contentOf(set, subjects))
}

func (r *runner) contentOf(set *fileSet, subjects []result.Subject) map[string][]byte {
	list, _ := json.Marshal(struct {
		Version  int              `json:"version"`
		Subjects []result.Subject `json:"subjects"`
	}{1, append([]result.Subject{}, subjects...)}) // plain data
	files := map[string][]byte{}
	for _, name := range commandFiles {
		files[r.pathOf(set, name)] = nil
	}
	files[r.pathOf(set, artifactsListFile)] = list
	return files
}

// prepareFiles makes the next stage's files while this one's process runs: in a short step, they would take longer than it.
func (s *stage) prepareFiles() {
	if steps := s.spec.Job.Steps; !s.isFar() && s.task.Step != steps[len(steps)-1] && s.spareFiles.Load() == nil {
		spare := s.newFileSet()
		s.spareFiles.Store(spare)
		s.preparing.Go(func() { _, _ = spare.create() }) // the stage that takes them gets the error
	}
}

func (s *stage) fileSet() *fileSet {
	if s.files == nil {
		s.files = s.spareFiles.Swap(nil)
		if s.files == nil {
			s.files = s.newFileSet()
		}
	}
	return s.files
}

func (s *stage) file(name string) string { return s.pathOf(s.fileSet(), name) }

// isFar reports whether each look at a file is a round trip.
func (r *runner) isFar() bool { return r.layout.Container != nil || r.layout.Detached }

func (s *stage) createFiles(command *sandbox.Command) error {
	if s.isFar() && command.Action == nil {
		files := s.contentOf(s.fileSet(), s.sortedSubjects())
		maps.Copy(files, command.Files)
		command.Files = files
		return nil
	}
	listed, err := s.fileSet().create()
	// The step before may have declared subjects since, or emptied the temporary folder.
	if sizes, sizeErr := s.sandbox.Sizes(s.file(outputFile)); cmp.Or(err, sizeErr) != nil || sizes[0] < 0 || listed != len(s.sortedSubjects()) {
		_, err = s.writeFileSet(s.files)
	}
	return err
}

// readText reads a file that a step wrote.
func (r *runner) readText(path string, limit int) (string, error) {
	switch info, err := r.stat(path); {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", errors.New("it is not a regular file")
	case info.Size() > int64(limit):
		return "", fmt.Errorf("%w: %d bytes, and the limit is %d MiB", errTooLarge, info.Size(), limit>>20)
	case info.Size() == 0:
		return "", nil
	}
	file, err := r.open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := textfile.Prefix(file, limit)
	if r.layout.OS == sandbox.Windows {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	return text, err
}

// readFiles applies every command file, and returns what was wrong with the first bad one.
func (s *stage) readFiles(known map[string]int64) (failure error) {
	var paths []string
	var sizes []int64
	for _, name := range commandFiles {
		paths = append(paths, s.file(name))
		if size, ok := known[s.file(name)]; ok {
			sizes = append(sizes, size)
		}
	}
	if len(sizes) < len(paths) {
		sizes, failure = s.sandbox.Sizes(paths...) // most are empty, and in a container each look is a round trip
	}
	read := func(name string, limit int, apply func(text string) error) {
		if sizes == nil || sizes[slices.Index(commandFiles[:], name)] <= 0 {
			return
		}
		text, err := s.readText(s.file(name), limit)
		if text != "" {
			err = apply(text)
		}
		switch {
		case err == nil, errors.Is(err, fs.ErrNotExist) && text == "":
		case name == summaryFile:
			s.record.report(result.Error, "The step's summary was dropped: "+err.Error())
		case failure == nil:
			failure = &result.Fault{
				Cause:    result.CauseCode,
				ExitCode: new(0),
				Message:  fmt.Sprintf("Cannot use $GITHUB_%s: %v", strings.ToUpper(name), err),
			}
		}
	}
	for _, name := range []string{envFile, outputFile, stateFile} {
		read(name, maxAssignmentsSize, func(text string) error {
			assignments, err := command.ParseAssignments(text)
			for _, a := range assignments {
				s.assign(name, a)
			}
			return err
		})
	}
	read(pathFile, maxAssignmentsSize, func(text string) error {
		for folder := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
			s.vars.addPath(folder)
		}
		return nil
	})
	read(summaryFile, maxSummarySize, s.addSummary)
	read(artifactsFile, maxArtifactsSize, s.declareSubjects)
	return failure
}

func (s *stage) assign(file string, a command.Assignment) {
	switch {
	case file == outputFile:
		s.outputs.SetString(a.Name, a.Value)
	case file == stateFile:
		s.task.state.SetString(a.Name, a.Value)
	case strings.EqualFold(a.Name, "NODE_OPTIONS"):
		s.record.report(result.Error, "NODE_OPTIONS cannot be set for later steps; set it under 'env'")
	default:
		s.vars.set(a.Name, a.Value)
	}
}

func (s *stage) addSummary(text string) error {
	if s.summaries.Add(1) > maxSummaries {
		return fmt.Errorf("a job may have %d summaries", maxSummaries)
	}
	s.record.Summary += s.hideText(text)
	return nil
}

func (s *stage) declareSubjects(text string) error {
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		subject, err := s.subjectOf(line)
		if err == nil {
			err = s.addSubject(subject)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}

func (s *stage) subjectOf(line string) (result.Subject, error) {
	declared, err := command.ParseDeclaration(line)
	if err != nil || declared.Image != "" {
		return result.Subject{Name: declared.Image, Digest: declared.Digest, Kind: "oci"}, err
	}
	path := s.absolute(s.outward(declared.Path))
	if info, err := s.stat(path); err != nil || !info.Mode().IsRegular() {
		return result.Subject{}, fmt.Errorf("'%s' is not a file; a relative path starts at the workspace", declared.Path)
	}
	digest, err := s.digest(path)
	return result.Subject{Name: filepath.Base(path), Digest: fmt.Sprintf("sha256:%x", digest), Kind: "file"}, err
}

func (r *runner) digest(path string) ([]byte, error) {
	file, err := r.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hash.Sum(nil), err
}

func (r *runner) addSubject(subject result.Subject) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch earlier, declared := r.subjects[subject.Name]; {
	case declared && earlier.Digest != subject.Digest:
		return fmt.Errorf("'%s' was already declared with another digest", subject.Name)
	case !declared && len(r.subjects) >= maxSubjects:
		return fmt.Errorf("a job may declare %d subjects", maxSubjects)
	}
	r.subjects[subject.Name] = subject
	return nil
}

func (r *runner) sortedSubjects() []result.Subject {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.subjects), func(a, b result.Subject) int {
		return strings.Compare(a.Name, b.Name)
	})
}
