package job

import (
	"baton/internal/base/logs"
	"baton/internal/base/mask"
	"baton/internal/engine/result"
	"baton/internal/job/command"
	"baton/internal/job/problemmatcher"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// hide masks lines. Colour codes can sit inside a secret, as after grep --color, and
// a terminal would put it together again; such a line loses its colours.
func (r *runner) hide(lines []byte) []byte {
	lines = r.masker.Bytes(lines)
	if bytes.IndexByte(lines, '\x1b') < 0 || !r.masker.Finds([]byte(logs.Plain(string(lines)))) {
		return lines
	}
	var out []byte
	for line := range bytes.Lines(lines) {
		if plain := []byte(logs.Plain(string(line))); r.masker.Finds(plain) {
			line = r.masker.Bytes(plain)
		}
		out = append(out, line...)
	}
	return out
}

func (r *runner) hideText(text string) string { return string(r.hide([]byte(text))) }

// output interprets what one process prints.
type output struct {
	*stage
	// mu keeps a child that outlives the step from changing the job's state.
	mu       sync.Mutex
	detached bool
	// resumeToken is set between stop-commands and its token.
	resumeToken string
	echo        bool
	failure     error
}

func (s *stage) newOutput() *output { return &output{stage: s} }

// detach ends the step's part: from now on its children can only log. It returns what went wrong in a command.
func (o *output) detach() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.detached = true
	return o.failure
}

func (o *output) newStream() io.WriteCloser {
	var scanner problemmatcher.Scanner
	return &mask.Lines{Masker: &o.masker, Emit: func(block []byte) { o.interpret(block, &scanner) }}
}

func (o *output) activeMatchers() []*problemmatcher.Matcher {
	if active := o.matchers.Load(); active != nil {
		return *active
	}
	return nil
}

// interpret logs runs of ordinary lines whole, and stops at each line that means something.
func (o *output) interpret(block []byte, scanner *problemmatcher.Scanner) {
	if len(o.activeMatchers()) == 0 && !command.MayHold(block) {
		o.record.write(block)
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
			o.record.write(block[logged:start])
			logged = offset
			o.obey(c, text)
		} else if a, ok := o.match(scanner, text); ok {
			o.record.write(block[logged:start])
			logged = offset
			o.record.say(markerOf(a.Severity), string(text))
			o.record.annotate(a)
		}
	}
	o.record.write(block[logged:])
}

func isCommand(name string) bool {
	switch name {
	case "debug", "notice", "warning", "error", "group", "endgroup", "add-mask", "add-matcher", "remove-matcher",
		"echo", "stop-commands", "set-output", "save-state", "set-env", "add-path":
		return true
	}
	return false
}

func (o *output) knows(name string) bool {
	if o.resumeToken != "" {
		return strings.EqualFold(name, o.resumeToken)
	}
	return isCommand(name)
}

func (o *output) obey(c command.Command, line []byte) {
	if o.echo && c.Name != "add-mask" {
		o.record.say("", string(line))
	}
	if slices.Contains([]string{"debug", "group", "notice", "warning", "error"}, c.Name) {
		// These only show text, and decoding it could turn a secret into a form that is not known.
		if masked, ok := command.Parse(o.hide(line), o.knows); ok {
			c = masked
		}
	}
	var err error
	switch c.Name {
	case strings.ToLower(o.resumeToken):
		o.resumeToken = ""
	case "add-mask":
		o.masker.Add(c.Data)
	case "debug":
		o.trace(c.Data)
	case "group":
		o.record.say(logs.GroupMarker, c.Data)
	case "endgroup":
		o.record.say(logs.EndGroupMarker, "")
	case "notice", "warning", "error":
		o.annotate(c)
	case "echo":
		o.echo = strings.EqualFold(strings.TrimSpace(c.Data), "on")
	case "stop-commands":
		err = o.stopCommands(c.Data)
	case "add-matcher":
		err = o.addMatchers(c.Data)
	case "remove-matcher":
		o.changeMatchers(func(active []*problemmatcher.Matcher) []*problemmatcher.Matcher {
			return problemmatcher.Without(active, c.Properties["owner"])
		})
	default:
		err = o.obeyDeprecated(c)
	}
	if err != nil && o.failure == nil {
		o.failure = &result.Fault{
			Cause:    result.CauseCode,
			ExitCode: new(0),
			Message:  fmt.Sprintf("The command ::%s failed: %v", c.Name, err),
		}
	}
}

func (o *output) stopCommands(token string) error {
	if token == "" || isCommand(strings.ToLower(token)) || strings.EqualFold(token, "pause-logging") {
		return fmt.Errorf("'%s' cannot be its token; use a random string", token)
	}
	o.resumeToken = token
	if len(token) > 6 {
		o.masker.Add(token)
	}
	return nil
}

// obeyDeprecated serves the commands that the command files replaced.
func (o *output) obeyDeprecated(c command.Command) error {
	file := map[string]string{
		"set-output": outputFile,
		"save-state": stateFile,
		"set-env":    envFile,
		"add-path":   pathFile,
	}[c.Name]
	advice := fmt.Sprintf("write to $GITHUB_%s instead", strings.ToUpper(file))
	name := c.Properties["name"]
	switch unsafe := file == envFile || file == pathFile; {
	case o.detached:
		return nil
	case unsafe && !isTrue(o.environment().Get("ACTIONS_ALLOW_UNSECURE_COMMANDS")):
		return fmt.Errorf("it is disabled; %s, or set ACTIONS_ALLOW_UNSECURE_COMMANDS to true", advice)
	case file == pathFile:
		o.vars.addPath(c.Data)
		return nil
	case name == "":
		return fmt.Errorf("it needs a name, as in ::%s name=KEY::VALUE", c.Name)
	case !unsafe:
		o.notice(fmt.Sprintf("The `%s` command is deprecated; %s.", c.Name, advice))
	}
	o.assign(file, command.Assignment{Name: name, Value: c.Data})
	return nil
}

func (o *output) annotate(c command.Command) {
	number := func(key string) int {
		n, _ := strconv.Atoi(c.Properties[key]) // GitHub ignores what is no number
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
	if a.Line == 0 || a.EndLine != 0 && a.EndLine != a.Line {
		a.Column = 0
		a.EndColumn = 0
	}
	place := ""
	if file := c.Properties["file"]; file != "" {
		a.File = o.relative(o.outward(file))
		place = strings.TrimSuffix(fmt.Sprintf("%s:%d", a.File, a.Line), ":0") + ": "
	}
	o.record.say(markerOf(a.Severity), place+c.Data)
	o.record.annotate(a)
}

func (o *output) addMatchers(path string) error {
	text, err := o.readText(o.absolute(o.outward(strings.TrimSpace(path))), 1<<20)
	if err != nil {
		return err
	}
	added, err := problemmatcher.Parse(text)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	o.changeMatchers(func(active []*problemmatcher.Matcher) []*problemmatcher.Matcher {
		return problemmatcher.With(active, added)
	})
	return nil
}

func (o *output) changeMatchers(change func([]*problemmatcher.Matcher) []*problemmatcher.Matcher) {
	o.runner.mu.Lock()
	defer o.runner.mu.Unlock()
	o.matchers.Store(new(change(o.activeMatchers())))
}

func (o *output) match(scanner *problemmatcher.Scanner, line []byte) (result.Annotation, bool) {
	active := o.activeMatchers()
	if len(active) == 0 {
		return result.Annotation{}, false
	}
	// Masked first: a pattern could capture just a part of a secret.
	found, err := scanner.Scan(active, logs.Plain(string(o.hide(line))))
	if err != nil {
		o.notice(err.Error())
	}
	if found == nil {
		return result.Annotation{}, false
	}
	a := result.Annotation{
		Severity: result.Severity(cmp.Or(strings.ToLower(found.Severity), "error")),
		Message:  found.Message,
		Title:    found.Code,
	}
	a.Line, _ = strconv.Atoi(found.Line)
	a.Column, _ = strconv.Atoi(found.Column)
	file := found.File
	if found.FromPath != "" && !filepath.IsAbs(file) {
		file = filepath.Join(filepath.Dir(found.FromPath), file)
	}
	file = o.outward(file)
	if rel, inside := o.inWorkspace(file); inside && found.File != "" {
		if _, err := o.stat(o.absolute(file)); err == nil {
			a.File = rel
		}
	}
	return a, markerOf(a.Severity) != "" && strings.TrimSpace(a.Message) != ""
}
