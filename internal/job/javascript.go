package job

import (
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"baton/internal/workflow/expr"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

// Node finds the program that runs JavaScript actions.
type Node interface {
	Find(ctx context.Context, major int) (Program, error)
}

// Program is a path on the runner's machine.
type Program struct {
	Path string
	// Notice is set when the program is not quite the one that was asked for.
	Notice string
}

// The versions of Node that GitHub's runner has.
const (
	CurrentNode = 24
	RetiredNode = 20
)

// maxScriptSize is the size of the largest script that is searched for the artifact client.
const maxScriptSize = 64 << 20

// javaScriptActions runs the stages of JavaScript actions.
type javaScriptActions struct {
	node      Node
	space     *workspace
	clock     *clock
	report    *reporter
	processes *processes
	grant     *serviceGrant
}

func (j *javaScriptActions) run(ctx context.Context, s *stage, inputs *expr.Object) error {
	entry := s.task.manifest.Entry[s.phase]
	script := filepath.Join(s.task.dir, filepath.FromSlash(entry))
	if _, err := j.space.stat(script); err != nil {
		return s.mistake(fmt.Sprintf("The action %s has no file '%s'", s.task.origin, entry), "is it built?")
	}
	node, err := j.findNode(ctx, s)
	if err != nil {
		return err
	}

	command := sandbox.Command{
		Program: node[0],
		Args:    append(slices.Clone(node[1:]), script),
		Dir:     j.space.layout.Workspace,
		Env:     actionEnv(s, inputs),
	}
	if err := j.grant.connect(&command); err != nil {
		return err
	}
	command.Env = append(command.Env, "ACTIONS_CACHE_SERVICE_V2=true")
	if alias := j.serverAlias(s, script); alias != "" {
		s.overrides = []string{"GITHUB_SERVER_URL=" + alias}
		// The action builds URLs from the alias, and even one that fails has outputs.
		defer replaceInValues(s.outputs, alias, s.job.facts.fact("server_url"))
	}

	err = j.processes.execute(ctx, s, command)
	if errors.Is(err, sandbox.ErrNotFound) && j.space.layout.Container != nil {
		const hint = "add node to the image, or name a Linux build with --node"
		return s.mistake("The job's container has no Node for this action", hint)
	}
	return err
}

func replaceInValues(object *expr.Object, from, to string) {
	for name, value := range object.All() {
		object.SetString(name, strings.ReplaceAll(value.String(), from, to))
	}
}

// findNode returns the words that start Node in the sandbox.
func (j *javaScriptActions) findNode(ctx context.Context, s *stage) ([]string, error) {
	ctx, stop := j.clock.stoppable(ctx, s.interruptible)
	defer stop()
	program, err := j.node.Find(ctx, j.chooseVersion(s))
	if err != nil {
		return nil, err
	}
	if program.Notice != "" {
		j.report.remember(program.Notice)
	}
	words, err := j.space.box.Adopt(ctx, program.Path)
	if errors.Is(err, sandbox.ErrNotFound) {
		j.report.remember("This machine's Node cannot run in the job's container, so actions use the image's own.")
		return []string{"node"}, nil
	}
	return words, err
}

// chooseVersion follows GitHub: an action for Node 20 or older runs on Node 24, unless the workflow opts out.
// Either way, the job's result names such an action.
func (j *javaScriptActions) chooseVersion(s *stage) int {
	if s.task.manifest.Using == fmt.Sprint("node", CurrentNode) {
		return CurrentNode
	}
	name := s.task.origin.String()
	j.report.update(func(job *result.Job) {
		if !slices.Contains(job.OldNodeActions, name) {
			job.OldNodeActions = append(job.OldNodeActions, name)
		}
	})
	env := s.environment()
	if isTrue(env.Get("ACTIONS_ALLOW_USE_UNSECURE_NODE_VERSION")) && !isTrue(env.Get("FORCE_JAVASCRIPT_ACTIONS_TO_NODE24")) {
		return RetiredNode
	}
	return CurrentNode
}

// serverAlias returns the GITHUB_SERVER_URL to give an action in place of the true one, or "" if it needs none.
//
// The client in @actions/artifact refuses to work unless that URL is github.com, *.ghe.com or *.localhost. It never
// contacts the URL, so an action that holds the client is told the server's name with ".localhost" after it.
func (j *javaScriptActions) serverAlias(s *stage, script string) string {
	server, err := url.Parse(s.job.facts.fact("server_url"))
	if err != nil {
		return ""
	}
	host := strings.ToLower(server.Hostname())
	if host == "github.com" || strings.HasSuffix(host, ".ghe.com") || strings.HasSuffix(host, ".localhost") {
		return ""
	}
	if !j.wantsAlias(s, script) {
		return ""
	}
	return server.Scheme + "://" + strings.ReplaceAll(host, ":", "-") + ".localhost"
}

// wantsAlias follows BATON_ARTIFACT_ALIAS if that is set. Otherwise it looks for the artifact client in the action.
func (j *javaScriptActions) wantsAlias(s *stage, script string) bool {
	if choice, chosen := s.environment().Lookup("BATON_ARTIFACT_ALIAS"); chosen {
		return isTrue(choice)
	}
	// The name of the error that the client's check throws survives bundling and minifying.
	if text, _ := j.space.readText(script, maxScriptSize); strings.Contains(text, "GHESNotSupportedError") {
		return true
	}
	for dir := filepath.Dir(script); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if j.space.isFolder(filepath.Join(dir, "node_modules", "@actions", "artifact")) {
			return true
		}
	}
	return false
}
