package triggers

import (
	"baton/internal/base/clip"
	"baton/internal/source/project"
	"baton/internal/workflow"
	"baton/internal/workflow/trigger"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"sync"
)

const (
	// maxPathSize bounds the path of a workflow. File systems allow a name 255 bytes, but git has no limit.
	maxPathSize = 500
	// maxTriggersMemory bounds what all the files of a commit say under `on`, which is kept for as long as their tree is.
	maxTriggersMemory = 8 << 20
	// maxParsedMemory bounds the work of parsing a commit's files, which aliases can multiply.
	maxParsedMemory = 4 * sharedMemory
	// smallFile is the size up to which parsing takes little memory, unless the file has anchors.
	smallFile = 32 << 10
)

var anchor = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\s,:\[{]&[^\s&>]`) })

// workflowFile is the outline of a workflow, or what is wrong with its file.
type workflowFile struct {
	path string
	// outline has only the workflow's name, location and events. It is nil if the file cannot be parsed.
	outline *workflow.Workflow
	mistake error
	// memory estimates what the whole workflow takes once it is parsed.
	memory int64
}

// on returns what the file says under `on` about an event. It is nil if the file cannot be parsed, or does not listen.
func (f workflowFile) on(event string) *workflow.Event {
	if f.outline == nil {
		return nil
	}
	return f.outline.Event(event)
}

// parseFile outlines one workflow. Large files take turns, since parsing one can take 200 MB for a moment.
func (s *Service) parseFile(location workflow.Reference, text string) workflowFile {
	if len(text) > smallFile || anchor().MatchString(text) {
		_ = s.largeFiles.Acquire(context.Background(), 1) // It fails only when its context ends.
		defer s.largeFiles.Release(1)
	}
	parsed, mistake := workflow.Parse(location, workflow.File{Text: text})
	if mistake != nil {
		return workflowFile{path: location.Path, mistake: mistake, memory: memoryPerDenseByte * int64(len(text))}
	}
	problems, _ := trigger.Validate(parsed) // No event would ever bring up the mistake in a workflow with only a bad schedule.
	return workflowFile{
		path:    location.Path,
		mistake: problems.Err(),
		outline: &workflow.Workflow{Location: parsed.Location, Name: parsed.Name, Events: parsed.Events},
		memory:  memoryPerTextByte*int64(len(text)) + memoryOf(parsed.Root),
	}
}

// parseWorkflows outlines the workflows among a commit's files, in the order of their paths.
func (s *Service) parseWorkflows(texts map[string]string) []workflowFile {
	var files []workflowFile
	var parsed, triggers int64
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if path.Dir(name) != project.WorkflowDir || !workflow.IsWorkflowFile(name) {
			continue
		}
		if len(name) > maxPathSize {
			mistake := fmt.Errorf("the path of a workflow may have %d bytes; rename the file", maxPathSize)
			files = append(files, workflowFile{path: clip.Text(name, maxPathSize), mistake: mistake})
			continue
		}

		file := s.parseFile(workflow.Reference{Place: workflow.InSameRepository, Path: name}, texts[name])
		files = append(files, file)
		parsed += file.memory
		if file.outline != nil {
			for _, on := range file.outline.Events {
				triggers += memoryOf(on.Config)
			}
		}
		if parsed > maxParsedMemory || triggers > maxTriggersMemory {
			const refusal = "parsed, a commit's workflows may take %d MiB of memory, and %d MiB for what they have under 'on'; " +
				"make them smaller"
			return refusedFolder(fmt.Errorf(refusal, maxParsedMemory>>20, maxTriggersMemory>>20))
		}
	}
	return files
}

// refusedFolder returns one invalid file that stands for all of a commit's workflows, so that a push gets one failed run.
func refusedFolder(mistake error) []workflowFile {
	return []workflowFile{{path: project.WorkflowDir, mistake: mistake}}
}
