//go:build unix

package diagnosis_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/clients"
	"baton/internal/testenv/cluster"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"testing"
)

// tokenActions want a token in the ways that real ones do, through GitHub's own clients. None gets as far as the network.
func tokenActions() map[string]string {
	const manifest = `
inputs:
  token:
    default: ${{ github.token }}
runs:
  using: node24
  main: main.mjs`
	const imports = "import * as core from '@actions/core'\nimport * as github from '@actions/github'\n"
	return map[string]string{
		"required/action.yml": manifest,
		"required/main.mjs": imports + `
try {
  core.getInput('token', {required: true})
} catch (e) {
  core.setFailed(e.message)
}`,
		"octokit/action.yml": manifest,
		"octokit/main.mjs":   imports + "github.getOctokit(core.getInput('token'))",
		"wrapper/action.yml": `
inputs:
  key:
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - uses: $/required
      with:
        token: ${{ inputs.key }}`,
	}
}

func TestAnActionThatLacksTheTokenSaysHowToGiveOne(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := clients.NewSite(t, `
on: push
jobs:
  required:
    runs-on: x
    steps:
      - uses: $/required
  octokit:
    runs-on: x
    steps:
      - uses: $/octokit
  wrapper:
    runs-on: x
    steps:
      - uses: $/wrapper
  other:
    runs-on: x
    steps:
      - uses: $/required
        with:
          token: ${{ secrets.PAT }}`)
	testenv.WriteFiles(t, s.Dir, tokenActions())
	s.Expect(1, laptop.Counts{
		"config: Step 'Run $/required': It needs a GITHUB_TOKEN, and this job has none":         1,
		"config: Step 'Run $/octokit': It needs a GITHUB_TOKEN":                                 1,
		"config: Step 'Run $/wrapper': It needs a GITHUB_TOKEN":                                 1,
		"advice  give the run a token: GITHUB_TOKEN=$(gh auth token) baton run -s GITHUB_TOKEN": 3,
		"An action was not given an input that it needs":                                        1,
	}, "run")
	s.Env = append(s.Env, "GITHUB_TOKEN=a-made-up-token")
	s.Expect(1, laptop.Counts{"1 failed, 3 succeeded": 1, "It needs a GITHUB_TOKEN": 0}, "run", "-s", "GITHUB_TOKEN")
}

func TestGhWithoutATokenIsAMistakeOfConfigurationOnAServer(t *testing.T) {
	testenv.Slow(t)
	gh := testenv.Program(t, "gh")
	c := cluster.Parallel(t)
	c.Runner("one")
	r := c.Add("acme/models", `
on: workflow_dispatch
env:
  GH_CONFIG_DIR: /nonexistent
jobs:
  given:
    runs-on: x
    steps:
      - run: `+gh+` pr list -R acme/models
        env:
          GH_TOKEN: ${{ github.token }}
  forgotten:
    runs-on: x
    steps:
      - run: `+gh+` pr list -R acme/models
        env:
          GH_TOKEN: ''`, nil)
	run := c.Ended(r.Dispatch())
	given := run.Findings[0]
	forgotten := run.Findings[1]
	expect.Equal(t, []string{"config", "config (likely)"}, []string{given.Label(), forgotten.Label()})
	expect.Text(t, given.Advice, "'baton secret set acme/models GITHUB_TOKEN < token.txt'", "!pass ${{")
	expect.Text(t, forgotten.Advice, "pass ${{ github.token }} to the step", "baton secret set acme/models GITHUB_TOKEN")
}

func TestALogFromElsewhereShowsAMissingToken(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := laptop.NewSite(t, "")
	testenv.WriteFiles(t, s.Dir, map[string]string{"job.log": "##[group]Run actions/github-script@v7\n##[endgroup]\n" +
		"##[error]Unhandled error: Error: Input required and not supplied: github-token\n"})
	s.Expect(0, laptop.Counts{"config (likely): ": 1, "pass ${{ github.token }} to the step": 1}, "explain", "job.log")
}
