//go:build unix

package server_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/clients"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"
)

func TestGitHubsCommandLineClientControlsRuns(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	program := testenv.Program(t, "gh")
	c := cluster.Prepare(t, "baton")
	trust := writeCertificate(t, c)
	c.Serve("--listen", "127.0.0.1:0", "--tls-cert", "cert.pem", "--tls-key", "key.pem")
	trust()
	c.Runner("one")
	r := clients.Add(t, c, "acme/models", `
name: Train
on:
  workflow_dispatch:
    inputs:
      size:
        type: choice
        options: [small, huge]
jobs:
  fit:
    name: "fit / eval: all"
    runs-on: x
    steps:
      - name: Prepare
        run: |
          echo "size ${{ inputs.size }}" | tee weights
          echo "::warning file=a.py,line=3::slow"
      - name: Upload
        uses: $/js
        with:
          script: await artifact.uploadArtifact('model', ['weights'], '.')
      - name: Judge
        run: |
          echo judging
          test ${{ inputs.size }} = small || sleep 600
          test -e $ROOT/good`)
	host := strings.TrimPrefix(c.URL, "https://")
	gh := func(code int, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = c.Root
		cmd.Env = append(slices.Clip(c.Env),
			"HOME="+c.Root, "XDG_CONFIG_HOME=", "XDG_CACHE_HOME=", "XDG_STATE_HOME=",
			"GH_HOST="+host, "GH_REPO="+r.FullName, "GH_ENTERPRISE_TOKEN="+c.Token,
			"SSL_CERT_FILE="+filepath.Join(c.Root, "cert.pem"),
			"GH_NO_UPDATE_NOTIFIER=1", "GH_TELEMETRY=false", "DO_NOT_TRACK=1")
		out, err := cmd.CombinedOutput()
		if testenv.ExitCode(err) != code {
			t.Fatalf("gh %s: %v\n%s", strings.Join(args, " "), err, out)
		}
		return string(out)
	}
	expect.Text(t, gh(0, "workflow", "list"), "Train\tactive\t1")
	expect.Text(t, gh(0, "workflow", "view", "ci.yml", "--yaml"), "options: [small, huge]")
	expect.Text(t, gh(1, "workflow", "run", "Train", "-f", "size=tiny"), "422", "tiny")
	expect.Text(t, gh(0, "workflow", "run", "Train", "-f", "size=small"), "/acme/models/actions/runs/1")
	expect.Text(t, gh(1, "run", "watch", "1", "--interval", "1", "--exit-status"), "X main Train")
	expect.Text(t, gh(0, "run", "list"), "completed\tfailure\tTrain\tTrain\tmain\tworkflow_dispatch\t1\t")
	expect.Text(t, gh(0, "run", "view", "1"),
		"X fit / eval: all",
		"✓ Upload",
		"X Judge",
		"slow",
		"a.py#3",
		"exit code 1",
		"model")
	expect.Text(t, gh(0, "run", "view", "1", "--log"),
		"fit / eval: all\tPrepare\t", " size small\n", "\tJudge\t", "!UNKNOWN STEP")
	expect.Text(t, gh(0, "run", "view", "1", "--log-failed"), "judging", "!size small")
	gh(0, "run", "download", "1", "--name", "model", "--dir", "got")
	expect.Equal(t, "size small\n", c.Read("got/weights"))

	c.Touch("good")
	gh(0, "run", "rerun", "1", "--failed")
	gh(0, "run", "watch", "1", "--interval", "1", "--exit-status")
	gh(0, "run", "rerun", "1")
	c.Succeeds(1)
	viewed := gh(0, "run", "view", "1", "--json", "attempt,conclusion", "--jq", `"\(.attempt) \(.conclusion)"`)
	expect.Equal(t, "3 success\n", viewed)

	gh(0, "workflow", "run", "ci.yml", "--ref", "main", "-f", "size=huge")
	c.Logged(2, "judging")
	gh(0, "run", "cancel", "2")
	c.Ended(2)
	expect.Text(t, gh(0, "run", "list", "--status", "cancelled", "--workflow", "ci.yml", "--json", "databaseId"),
		`[{"databaseId":2}]`)
	expect.Text(t, gh(1, "run", "cancel", "2"), "completed")
	expect.Text(t, gh(1, "pr", "list"), "no GraphQL")
}

func TestGitHubsToolkitClientGetsAnIdentityTokenThatVerifies(t *testing.T) {
	testenv.Slow(t)
	c := cluster.Parallel(t)
	c.Runner("one")
	r := clients.Add(t, c, "acme/models", `
name: Publish
on: workflow_dispatch
jobs:
  allowed:
    runs-on: x
    environment: eu:prod
    permissions:
      id-token: write
    steps:
      - uses: $/js
        with:
          script: |
            const fs = await import('fs')
            const tokens = [await core.getIDToken('sts.example.com/a b'), await core.getIDToken()]
            fs.writeFileSync(process.env.ROOT + '/tokens', tokens.join(' '))
      - run: echo "$ACTIONS_ID_TOKEN_REQUEST_TOKEN" | tee $ROOT/request
  other:
    runs-on: x
    steps:
      - run: test -z "$ACTIONS_ID_TOKEN_REQUEST_URL$ACTIONS_ID_TOKEN_REQUEST_TOKEN"`)
	run := c.Succeeds(r.Dispatch())
	tokens := strings.Fields(c.Read("tokens"))
	request := strings.TrimSpace(c.Read("request"))
	expect.Text(t, c.LogOf(run.Jobs[0], 0), "!"+request, "!"+tokens[0])
	verify := func(token, audience string) (claims map[string]any, err error) {
		provider, err := oidc.NewProvider(t.Context(), c.URL)
		expect.NoError(t, err)
		verified, err := provider.Verifier(&oidc.Config{ClientID: audience}).Verify(t.Context(), token)
		if err != nil {
			return nil, err
		}
		return claims, verified.Claims(&claims)
	}
	claims, err := verify(tokens[0], "sts.example.com/a b")
	expect.NoError(t, err)
	_, err = verify(tokens[1], "https://github.com/acme")
	expect.NoError(t, err)

	const file = "acme/models/.github/workflows/ci.yml@refs/heads/main"
	for name, want := range map[string]any{
		"sub":                   "repo:acme/models:environment:eu%3Aprod",
		"environment":           "eu:prod",
		"repository":            "acme/models",
		"repository_owner":      "acme",
		"repository_visibility": "private",
		"ref":                   "refs/heads/main",
		"ref_type":              "branch",
		"sha":                   run.Head.ID,
		"event_name":            "workflow_dispatch",
		"actor":                 "admin",
		"run_id":                "1",
		"run_attempt":           "1",
		"workflow":              "Publish",
		"workflow_ref":          file,
		"job_workflow_ref":      file,
		"job_workflow_sha":      run.Head.ID,
		"runner_environment":    "self-hosted",
	} {
		expect.Equal(t, want, claims[name])
	}
	for _, credential := range []string{request, c.Token, ""} { // The job has ended, so even its own token is refused.
		expect.Equal(t, http.StatusUnauthorized, c.As(credential).Get("/_apis/idtoken?api-version=2.0").Status)
	}
	c.Do("issuer", "replace-keys")
	if _, err := verify(tokens[0], "sts.example.com/a b"); err == nil {
		t.Error("a token of a withdrawn key still verifies")
	}
}
