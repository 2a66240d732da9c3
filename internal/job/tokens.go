package job

import (
	"baton/internal/sandbox"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// ForgeToken is a GITHUB_TOKEN that is made when a step first needs it, and again when it has aged.
// Expressions see StandIn, which is replaced on the way to a process.
type ForgeToken struct {
	StandIn string
	Current func(context.Context) (string, error)
}

// withToken puts the token in the texts that hold its stand-in. Without one the job goes on, since many actions only use it if they have it.
func (r *runner) withToken(ctx context.Context, texts ...string) []string {
	source := r.spec.ForgeToken
	if source == nil || !slices.ContainsFunc(texts, func(text string) bool {
		return strings.Contains(text, source.StandIn)
	}) {
		return texts
	}
	token, err := source.Current(ctx)
	r.masker.Add(token)
	if err != nil && ctx.Err() == nil {
		r.notice("A step ran without a GITHUB_TOKEN, since " + err.Error())
	}
	texts = slices.Clone(texts)
	for i, text := range texts {
		texts[i] = strings.ReplaceAll(text, source.StandIn, token)
	}
	return texts
}

// authorize gives a command the job's tokens.
func (s *stage) authorize(ctx context.Context, command *sandbox.Command) error {
	if s.spec.IdentityToken != "" {
		address, err := s.serviceAddress()
		if err != nil {
			return err
		}
		command.Service = address
		command.Env = append(command.Env, "ACTIONS_ID_TOKEN_REQUEST_URL=http://"+address+s.spec.IdentityPath, "ACTIONS_ID_TOKEN_REQUEST_TOKEN="+s.spec.IdentityToken)
	}
	command.Env = s.withToken(ctx, command.Env...)
	command.Args = s.withToken(ctx, command.Args...)
	return s.renewGitCredentials(ctx)
}

// persistCredentials lets git in a checkout reach origin with a token. As with actions/checkout, that is in a file outside the workspace.
func (s *stage) persistCredentials(dir, token string) error {
	s.mu.Lock()
	file := filepath.Join(s.layout.Temp, fmt.Sprintf("git-credentials-%d.config", len(s.gitCredentials)))
	s.gitCredentials = append(s.gitCredentials, &gitCredentials{file: file, token: token})
	s.mu.Unlock()
	path := filepath.Join(dir, ".git", "config")
	config, err := s.readText(path, 1<<20)
	if err != nil {
		return err
	}
	return s.sandbox.WriteFiles(map[string][]byte{path: []byte(config + "[include]\n\tpath = " + strconv.Quote(filepath.ToSlash(file)) + "\n")})
}

type gitCredentials struct{ file, token, written string }

func (r *runner) renewGitCredentials(ctx context.Context) (err error) {
	r.mu.Lock()
	all := r.gitCredentials
	r.mu.Unlock()
	r.renewing.Lock()
	defer r.renewing.Unlock()
	for _, c := range all {
		if token := r.withToken(ctx, c.token)[0]; token != c.written {
			header := base64.StdEncoding.EncodeToString([]byte("x-access-token:" + token))
			r.masker.Add(header)
			config := fmt.Sprintf("[http %q]\n\textraheader = AUTHORIZATION: basic %s\n", r.github.Get("server_url").String()+"/", header)
			c.written = token
			err = cmp.Or(err, r.sandbox.WriteFiles(map[string][]byte{c.file: []byte(config)}))
		}
	}
	return err
}
