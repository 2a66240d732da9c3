package job

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"encoding/json"
	"maps"
	"path/filepath"
	"strconv"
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

// fileSet is the command files of one stage.
type fileSet struct {
	folder string
	// suffix ends the name of each file, and differs from set to set.
	suffix string
	// create writes the files, the first time that it is called. It returns how many subjects their list has.
	create func() (int, error)
}

func (set *fileSet) path(name string) string { return filepath.Join(set.folder, name+set.suffix) }

// paths returns the path of each of commandFiles.
func (set *fileSet) paths() []string {
	paths := make([]string, len(commandFiles))
	for i, name := range commandFiles {
		paths[i] = set.path(name)
	}
	return paths
}

// content returns what the files hold when a stage starts, by path. All are empty but the list of subjects.
func (set *fileSet) content(subjects []result.Subject) map[string][]byte {
	type subjectList struct {
		Version  int              `json:"version"`
		Subjects []result.Subject `json:"subjects"`
	}
	if subjects == nil {
		subjects = []result.Subject{} // The file must say [], not null.
	}
	list, _ := json.Marshal(subjectList{Version: 1, Subjects: subjects}) // It is plain data.

	files := map[string][]byte{}
	for _, name := range commandFiles {
		files[set.path(name)] = nil
	}
	files[set.path(artifactsListFile)] = list
	return files
}

// fileSets gives each stage command files of its own. It is safe for concurrent use.
type fileSets struct {
	space  *workspace
	report *reporter

	// mu guards count, which is Progress.FileSets, and spare.
	mu    sync.Mutex
	count *int
	// spare is a set whose files are written ahead of the stage that takes it, or nil.
	spare     *fileSet
	preparing sync.WaitGroup
}

// take returns a set that no stage has used.
func (f *fileSets) take() *fileSet {
	f.mu.Lock()
	defer f.mu.Unlock()
	if spare := f.spare; spare != nil {
		f.spare = nil
		return spare
	}
	return f.newSet()
}

// newSet must be called with the lock held.
func (f *fileSets) newSet() *fileSet {
	*f.count++
	set := &fileSet{folder: f.space.commandFolder(), suffix: "_" + strconv.Itoa(*f.count)}
	set.create = sync.OnceValues(func() (int, error) {
		subjects := f.report.subjects()
		return len(subjects), f.space.box.WriteFiles(set.content(subjects))
	})
	return set
}

// prepareSpare writes the next stage's files while this stage's process runs. They take longer to write than a short step to run.
func (f *fileSets) prepareSpare() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.space.isFar() || f.spare != nil {
		return
	}
	spare := f.newSet()
	f.spare = spare
	f.preparing.Go(func() { _, _ = spare.create() }) // The stage that takes the set deals with an error.
}

// wait returns when no spare files are being written.
func (f *fileSets) wait() { f.preparing.Wait() }

// provide makes sure that a set's files exist when a command starts.
func (f *fileSets) provide(set *fileSet, command *sandbox.Command) error {
	subjects := f.report.subjects()
	if f.space.isFar() && command.Action == nil {
		// The files travel with the command, which saves a round trip.
		files := set.content(subjects)
		maps.Copy(files, command.Files)
		command.Files = files
		return nil
	}
	// If the set was a spare, the step before may since have declared subjects, or emptied the temporary folder.
	listed, err := set.create()
	if err == nil && listed == len(subjects) && f.exists(set) {
		return nil
	}
	return f.space.box.WriteFiles(set.content(subjects))
}

func (f *fileSets) exists(set *fileSet) bool {
	sizes, err := f.space.box.Sizes(set.path(outputFile))
	return err == nil && sizes[0] >= 0
}
