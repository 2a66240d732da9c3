package job

import (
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
	// Notice is set when it is not quite what was asked for.
	Notice string
}

// Services are the artifact and cache services.
type Services interface {
	// Grant is called when a job first runs an action that could use them.
	Grant(spec *Spec) (Grant, error)
}

// Grant is one job's access to the services.
type Grant struct {
	// Address is host:port, for plain HTTP.
	Address, Token, CacheMode string
	Revoke                    func() error
}

// The versions of Node that GitHub's runner has.
const (
	CurrentNode = 24
	RetiredNode = 20
)

func (s *stage) runJavaScript(ctx context.Context, inputs *expr.Object) error {
	entry := s.task.manifest.Entry[s.phase]
	script := filepath.Join(s.task.dir, filepath.FromSlash(entry))
	if _, err := s.stat(script); err != nil {
		return s.mistake(fmt.Sprintf("The action %s has no file '%s'", s.task.origin, entry), "is it built?")
	}
	node, err := s.findNode(ctx)
	if err != nil {
		return err
	}
	command := sandbox.Command{
		Program: node[0],
		Args:    append(slices.Clone(node[1:]), script),
		Dir:     s.layout.Workspace,
		Env:     s.actionEnv(inputs),
	}
	if err := s.connect(&command); err != nil {
		return err
	}
	command.Env = append(command.Env, "ACTIONS_CACHE_SERVICE_V2=true")
	server := s.github.Get("server_url").String()
	alias := s.serverAlias(script)
	if alias != "" {
		s.overrides = []string{"GITHUB_SERVER_URL=" + alias}
	}
	err = s.execute(ctx, command)
	if errors.Is(err, sandbox.ErrNotFound) && s.layout.Container != nil {
		return s.mistake("The job's container has no Node for this action", "add node to the image, or name a Linux build with --node")
	}
	for name, value := range s.outputs.All() {
		if alias != "" {
			s.outputs.SetString(name, strings.ReplaceAll(value.String(), alias, server))
		}
	}
	return err
}

// findNode follows GitHub: actions for Node 20 and older run on Node 24, unless the workflow opts out.
func (s *stage) findNode(ctx context.Context) ([]string, error) {
	major := CurrentNode
	if s.task.manifest.Using != fmt.Sprint("node", CurrentNode) {
		env := s.environment()
		if isTrue(env.Get("ACTIONS_ALLOW_USE_UNSECURE_NODE_VERSION")) && !isTrue(env.Get("FORCE_JAVASCRIPT_ACTIONS_TO_NODE24")) {
			major = RetiredNode
		}
		s.mu.Lock()
		if name := s.task.origin.String(); !slices.Contains(s.report.OldNodeActions, name) {
			s.report.OldNodeActions = append(s.report.OldNodeActions, name)
		}
		s.mu.Unlock()
	}
	ctx, stop := s.stoppable(ctx)
	defer stop()
	program, err := s.Node.Find(ctx, major)
	if program.Notice != "" {
		s.remember(program.Notice)
	}
	if err != nil {
		return nil, err
	}
	words, err := s.sandbox.Adopt(ctx, program.Path)
	if errors.Is(err, sandbox.ErrNotFound) {
		s.remember("This machine's Node cannot run in the job's container, so actions use the image's own.")
		return []string{"node"}, nil
	}
	return words, err
}

// serviceAddress asks for the job's grant when that is first needed.
func (r *runner) serviceAddress() (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.grant == nil {
		grant, err := r.Services.Grant(r.spec)
		if err != nil {
			return "", err
		}
		r.grant = &grant
		r.masker.Add(grant.Token)
	}
	return r.grant.Address, nil
}

// connect gives an action's process the job's access to the services. As on GitHub, `run` steps get none.
func (r *runner) connect(command *sandbox.Command) (err error) {
	if command.Service, err = r.serviceAddress(); err != nil {
		return err
	}
	base := "http://" + command.Service + "/"
	command.Env = append(command.Env,
		"ACTIONS_RUNTIME_TOKEN="+r.grant.Token, "ACTIONS_CACHE_MODE="+r.grant.CacheMode,
		"ACTIONS_RUNTIME_URL="+base, "ACTIONS_RESULTS_URL="+base, "ACTIONS_CACHE_URL="+base)
	return nil
}

func (r *runner) revoke() {
	if r.grant == nil {
		return
	}
	if err := r.grant.Revoke(); err != nil {
		r.notice("Removing the job's unfinished uploads failed: " + err.Error())
	}
}

// serverAlias gets an action through the check of @actions/artifact, which refuses to work unless
// GITHUB_SERVER_URL is github.com, *.ghe.com or *.localhost. The client never contacts that URL, so
// an action that holds the client is told the server's name with ".localhost" after it.
func (s *stage) serverAlias(script string) string {
	server, err := url.Parse(s.github.Get("server_url").String())
	if err != nil {
		return ""
	}
	host := strings.ToLower(server.Hostname())
	if host == "github.com" || strings.HasSuffix(host, ".ghe.com") || strings.HasSuffix(host, ".localhost") {
		return ""
	}
	choice, chosen := s.environment().Lookup("BATON_ARTIFACT_ALIAS")
	if chosen && !isTrue(choice) || !chosen && !s.holdsArtifactClient(script) {
		return ""
	}
	return server.Scheme + "://" + strings.ReplaceAll(host, ":", "-") + ".localhost"
}

func (r *runner) holdsArtifactClient(script string) bool {
	// The name of the error that the check throws survives bundling and minifying.
	if text, _ := r.readText(script, 64<<20); strings.Contains(text, "GHESNotSupportedError") {
		return true
	}
	for dir := filepath.Dir(script); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if r.isFolder(filepath.Join(dir, "node_modules", "@actions", "artifact")) {
			return true
		}
	}
	return false
}
