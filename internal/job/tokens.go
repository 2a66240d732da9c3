package job

import (
	"baton/internal/sandbox"
	"context"
	"slices"
	"strings"
)

// ForgeToken is a GITHUB_TOKEN that is made when a step first needs it, and again when it has aged.
// Expressions see StandIn, which is replaced on the way to a process.
type ForgeToken struct {
	StandIn string
	Current func(context.Context) (string, error)
}

// forgeTokens replaces the stand-in of the job's ForgeToken with the token.
type forgeTokens struct {
	// source is nil if the job has no ForgeToken.
	source  *ForgeToken
	secrets *redactor
	report  *reporter
}

// fill puts the token in a text that holds its stand-in.
func (f *forgeTokens) fill(ctx context.Context, text string) string {
	return f.fillAll(ctx, []string{text})[0]
}

// fillAll puts the token in the texts that hold its stand-in, without changing the given slice.
// If no token can be made, the job goes on with an empty one, since many actions use a token only if they have one.
func (f *forgeTokens) fillAll(ctx context.Context, texts []string) []string {
	holdsStandIn := func(text string) bool { return strings.Contains(text, f.source.StandIn) }
	if f.source == nil || !slices.ContainsFunc(texts, holdsStandIn) {
		return texts
	}
	token, err := f.source.Current(ctx)
	if err != nil && ctx.Err() == nil {
		f.report.notice("A step ran without a GITHUB_TOKEN, since " + err.Error())
	}
	f.secrets.add(token)

	filled := make([]string, len(texts))
	for i, text := range texts {
		filled[i] = strings.ReplaceAll(text, f.source.StandIn, token)
	}
	return filled
}

// processTokens gives each process the job's tokens.
type processTokens struct {
	spec        *Spec
	grant       *serviceGrant
	forge       *forgeTokens
	credentials *credentialFiles
}

// authorize puts the job's tokens in a command, and renews those that git reads from files.
func (t *processTokens) authorize(ctx context.Context, command *sandbox.Command) error {
	if t.spec.IdentityToken != "" {
		grant, err := t.grant.get()
		if err != nil {
			return err
		}
		command.Service = grant.Address
		command.Env = append(command.Env,
			"ACTIONS_ID_TOKEN_REQUEST_URL=http://"+grant.Address+t.spec.IdentityPath,
			"ACTIONS_ID_TOKEN_REQUEST_TOKEN="+t.spec.IdentityToken,
		)
	}
	command.Env = t.forge.fillAll(ctx, command.Env)
	command.Args = t.forge.fillAll(ctx, command.Args)
	return t.credentials.renew(ctx)
}
