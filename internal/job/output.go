package job

import (
	"baton/internal/base/logs"
	"baton/internal/base/mask"
	"baton/internal/base/notify"
	"baton/internal/engine/result"
	"baton/internal/job/command"
	"baton/internal/job/problemmatcher"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
)

const (
	maxMatcherFileSize = 1 << 20
	// maxUnmaskedToken is the length up to which the token of stop-commands is not hidden.
	maxUnmaskedToken = 6
)

// output interprets what one process prints: it obeys workflow commands, applies problem matchers, and logs the rest.
type output struct {
	stage     *stage
	space     *workspace
	secrets   *redactor
	report    *reporter
	matchers  *matcherSet
	allowance *allowance
	// kill ends the job at once.
	kill context.CancelCauseFunc

	// mu guards the fields below. It keeps a child that outlives the step from changing the job's variables.
	mu       sync.Mutex
	detached bool
	// resumeToken is set between stop-commands and its token.
	resumeToken string
	// echo is set while commands are logged as well as obeyed.
	echo bool
	// failure is what was wrong with the first bad command.
	failure error
}

// detach is called when the step has ended. Its children can then no longer set variables, outputs or state.
// It returns what was wrong with the first bad command.
func (o *output) detach() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.detached = true
	return o.failure
}

// newStream returns a writer for the process's standard output or standard error.
func (o *output) newStream() io.WriteCloser {
	var scanner problemmatcher.Scanner
	emit := func(block []byte) {
		// The sandbox calls this from a goroutine of its own, where a panic would end every job of the runner.
		err := notify.Contain(func() error {
			o.interpret(block, &scanner)
			return nil
		})
		if err != nil {
			o.kill(Classify(err))
		}
	}
	return &mask.Lines{Masker: &o.secrets.masker, Emit: emit}
}

// interpret logs runs of ordinary lines whole, and stops at each line that is a command or a match.
func (o *output) interpret(block []byte, scanner *problemmatcher.Scanner) {
	if o.secrets.isOverwhelmed() {
		return
	}
	rec := o.stage.record
	if len(o.matchers.active()) == 0 && !command.MayHold(block) {
		rec.write(block)
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	logged := 0
	offset := 0
	for line := range bytes.Lines(block) {
		start := offset
		text := line[:len(line)-1]
		offset += len(line)
		if c, ok := command.Parse(text, o.knows); ok {
			rec.write(block[logged:start])
			logged = offset
			o.obey(c, text)
			if o.secrets.isOverwhelmed() {
				return
			}
		} else if a, ok := o.match(scanner, text); ok {
			rec.write(block[logged:start])
			logged = offset
			rec.say(markerOf(a.Severity), string(text))
			rec.annotate(a)
		}
	}
	rec.write(block[logged:])
}

func isCommand(name string) bool {
	switch name {
	case "debug", "notice", "warning", "error", "group", "endgroup", "add-mask", "add-matcher", "remove-matcher",
		"echo", "stop-commands", "set-output", "save-state", "set-env", "add-path":
		return true
	}
	return false
}

// onlyShowsText reports whether a command does nothing but put its text in the log or in an annotation.
func onlyShowsText(name string) bool {
	switch name {
	case "debug", "group", "notice", "warning", "error":
		return true
	}
	return false
}

// knows reports whether a name is a command just now. After stop-commands, only its token is.
func (o *output) knows(name string) bool {
	if o.resumeToken != "" {
		return strings.EqualFold(name, o.resumeToken)
	}
	return isCommand(name)
}

// obey carries out a command, which was parsed from line.
func (o *output) obey(c command.Command, line []byte) {
	if o.echo && c.Name != "add-mask" {
		o.stage.record.say("", string(line))
	}
	if onlyShowsText(c.Name) {
		// The line is masked before it is decoded, since decoding could turn a secret into a form that is not known.
		if masked, ok := command.Parse(o.secrets.hide(line), o.knows); ok {
			c = masked
		}
	}
	if err := o.apply(c); err != nil && o.failure == nil {
		o.failure = misuseFault(fmt.Sprintf("The command ::%s failed: %v", c.Name, err))
	}
}

func (o *output) apply(c command.Command) error {
	switch c.Name {
	case strings.ToLower(o.resumeToken):
		o.resumeToken = ""
	case "add-mask":
		o.hide(c.Data)
	case "debug":
		o.stage.trace(c.Data)
	case "group":
		o.stage.record.say(logs.GroupMarker, c.Data)
	case "endgroup":
		o.stage.record.say(logs.EndGroupMarker, "")
	case "notice", "warning", "error":
		o.annotate(c)
	case "echo":
		o.echo = strings.EqualFold(strings.TrimSpace(c.Data), "on")
	case "stop-commands":
		return o.stopCommands(c.Data)
	case "add-matcher":
		return o.addMatchers(c.Data)
	case "remove-matcher":
		o.matchers.remove(c.Properties["owner"])
	case "set-output":
		return o.applyDeprecated(c, outputFile)
	case "save-state":
		return o.applyDeprecated(c, stateFile)
	case "set-env":
		return o.applyDeprecated(c, envFile)
	case "add-path":
		return o.applyDeprecated(c, pathFile)
	}
	return nil
}

// hide masks a value from now on. A job that may mask no more cannot safely go on.
func (o *output) hide(secret string) {
	switch o.secrets.addFromStep(secret) {
	case notHidden:
		o.kill(tooManyMasksFault())
	case hiddenWhole:
		o.report.notice(wholeMasksNotice())
	case hiddenInPieces:
	}
}

func (o *output) stopCommands(token string) error {
	if token == "" || isCommand(strings.ToLower(token)) || strings.EqualFold(token, "pause-logging") {
		return fmt.Errorf("'%s' cannot be its token; use a random string", token)
	}
	o.resumeToken = token
	if len(token) > maxUnmaskedToken {
		o.hide(token)
	}
	return nil
}

// applyDeprecated carries out a command that the given command file has replaced.
func (o *output) applyDeprecated(c command.Command, file string) error {
	if o.detached {
		return nil
	}
	advice := fmt.Sprintf("write to $GITHUB_%s instead", strings.ToUpper(file))
	unsafe := file == envFile || file == pathFile
	if unsafe && !isTrue(o.stage.environment().Get("ACTIONS_ALLOW_UNSECURE_COMMANDS")) {
		return fmt.Errorf("it is disabled; %s, or set ACTIONS_ALLOW_UNSECURE_COMMANDS to true", advice)
	}
	if err := o.allowance.spend(1, len(c.Properties["name"])+len(c.Data)); err != nil {
		return err
	}
	if file == pathFile {
		return o.stage.vars.addPathFromStep(c.Data)
	}

	name := c.Properties["name"]
	if name == "" {
		return fmt.Errorf("it needs a name, as in ::%s name=KEY::VALUE", c.Name)
	}
	if !unsafe {
		o.report.notice(fmt.Sprintf("The `%s` command is deprecated; %s.", c.Name, advice))
	}
	assign(o.stage, file, command.Assignment{Name: name, Value: c.Data})
	return nil
}

// annotate carries out a notice, warning or error command.
func (o *output) annotate(c command.Command) {
	number := func(key string) int {
		n, _ := strconv.Atoi(c.Properties[key]) // GitHub ignores a value that is no number.
		return n
	}
	a := result.Annotation{
		Severity:  result.Severity(c.Name),
		Message:   c.Data,
		Title:     c.Properties["title"],
		Line:      cmp.Or(number("line"), number("endline")),
		EndLine:   number("endline"),
		Column:    cmp.Or(number("col"), number("endcolumn")),
		EndColumn: number("endcolumn"),
	}
	// Columns count only for an annotation of exactly one line.
	if a.Line == 0 || a.EndLine != 0 && a.EndLine != a.Line {
		a.Column = 0
		a.EndColumn = 0
	}

	place := ""
	if file := c.Properties["file"]; file != "" {
		a.File = o.space.relative(o.stage.mounts.outward(file))
		place = a.File + ": "
		if a.Line != 0 {
			place = fmt.Sprintf("%s:%d: ", a.File, a.Line)
		}
	}
	o.stage.record.say(markerOf(a.Severity), place+c.Data)
	o.stage.record.annotate(a)
}

func (o *output) addMatchers(path string) error {
	file := o.space.absolute(o.stage.mounts.outward(strings.TrimSpace(path)))
	text, err := o.space.readText(file, maxMatcherFileSize)
	if err != nil {
		return err
	}
	added, err := problemmatcher.Parse(text)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return o.matchers.add(added)
}

// match returns the annotation that a problem matcher makes of a line, and whether there is one.
func (o *output) match(scanner *problemmatcher.Scanner, line []byte) (result.Annotation, bool) {
	active := o.matchers.active()
	if len(active) == 0 {
		return result.Annotation{}, false
	}
	// The line is masked first, since a pattern could capture just a part of a secret.
	found, dropped := scanner.Scan(active, logs.Plain(string(o.secrets.hide(line))))
	if dropped != nil {
		o.report.notice(dropped.Error())
	}
	if found == nil {
		return result.Annotation{}, false
	}

	a := result.Annotation{
		Severity: result.Severity(cmp.Or(strings.ToLower(found.Severity), "error")),
		Message:  found.Message,
		Title:    found.Code,
		File:     o.fileOf(found),
	}
	a.Line, _ = strconv.Atoi(found.Line)
	a.Column, _ = strconv.Atoi(found.Column)
	return a, markerOf(a.Severity) != "" && strings.TrimSpace(a.Message) != ""
}

// fileOf returns the file that a match names, relative to the workspace, or "" if the workspace has no such file.
func (o *output) fileOf(found *problemmatcher.Match) string {
	file := found.File
	if file == "" {
		return ""
	}
	if found.FromPath != "" && !filepath.IsAbs(file) {
		file = filepath.Join(filepath.Dir(found.FromPath), file)
	}
	file = o.stage.mounts.outward(file)
	rel, inside := o.space.within(file)
	if !inside {
		return ""
	}
	if _, err := o.space.stat(o.space.absolute(file)); err != nil {
		return ""
	}
	return rel
}
