//go:build unix

package main

import (
	"baton/internal/testenv"
	"testing"
)

// tokenActions want a token in the ways that real ones do, through GitHub's own clients. None gets as far as the network.
func tokenActions() map[string]string {
	const manifest = "inputs: {token: {default: '${{ github.token }}'}}\nruns: {using: node24, main: main.mjs}"
	const imports = "import * as core from '@actions/core'\nimport * as github from '@actions/github'\n"
	return map[string]string{
		"required/action.yml": manifest,
		"required/main.mjs":   imports + "try { core.getInput('token', {required: true}) } catch (e) { core.setFailed(e.message) }",
		"octokit/action.yml":  manifest,
		"octokit/main.mjs":    imports + "github.getOctokit(core.getInput('token'))",
		"wrapper/action.yml":  "inputs: {key: {default: '${{ github.token }}'}}\nruns: {using: composite, steps: [{uses: $/required, with: {token: '${{ inputs.key }}'}}]}",
	}
}

func TestAnActionThatLacksTheTokenSaysHowToGiveOne(t *testing.T) {
	t.Parallel()
	s := clientSite(t, `
on: push
jobs:
  required: {runs-on: x, steps: [uses: $/required]}
  octokit: {runs-on: x, steps: [uses: $/octokit]}
  wrapper: {runs-on: x, steps: [uses: $/wrapper]}
  other: {runs-on: x, steps: [{uses: $/required, with: {token: '${{ secrets.PAT }}'}}]}`)
	testenv.WriteFiles(t, s.dir, tokenActions())
	s.expect(1, map[string]int{
		"config: Step 'Run $/required': It needs a GITHUB_TOKEN, and this job has none":         1,
		"config: Step 'Run $/octokit': It needs a GITHUB_TOKEN":                                 1,
		"config: Step 'Run $/wrapper': It needs a GITHUB_TOKEN":                                 1,
		"advice  give the run a token: GITHUB_TOKEN=$(gh auth token) baton run -s GITHUB_TOKEN": 3,
		"An action was not given an input that it needs":                                        1,
	}, "run")
	s.env = append(s.env, "GITHUB_TOKEN=a-made-up-token")
	s.expect(1, map[string]int{"1 failed, 3 succeeded": 1, "It needs a GITHUB_TOKEN": 0}, "run", "-s", "GITHUB_TOKEN")
}

func TestGhWithoutATokenIsAMistakeOfConfigurationOnAServer(t *testing.T) {
	gh := testenv.Program(t, "gh")
	c := newCluster(t)
	c.Runner("one")
	r := c.Add("acme/models", `
on: workflow_dispatch
env: {GH_CONFIG_DIR: /nonexistent}
jobs:
  given: {runs-on: x, steps: [{run: `+gh+` pr list -R acme/models, env: {GH_TOKEN: '${{ github.token }}'}}]}
  forgotten: {runs-on: x, steps: [{run: `+gh+` pr list -R acme/models, env: {GH_TOKEN: ''}}]}`, nil)
	run := c.Ended(r.Dispatch())
	given := run.Findings[0]
	forgotten := run.Findings[1]
	expectEqual(t, []string{"config", "config (likely)"}, []string{given.Label(), forgotten.Label()})
	expectText(t, given.Advice, "'baton secret set acme/models GITHUB_TOKEN < token.txt'", "!pass ${{")
	expectText(t, forgotten.Advice, "pass ${{ github.token }} to the step", "baton secret set acme/models GITHUB_TOKEN")
}

func TestALogFromElsewhereShowsAMissingToken(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	testenv.WriteFiles(t, s.dir, map[string]string{"job.log": "##[group]Run actions/github-script@v7\n##[endgroup]\n" +
		"##[error]Unhandled error: Error: Input required and not supplied: github-token\n"})
	s.expect(0, map[string]int{"config (likely): ": 1, "pass ${{ github.token }} to the step": 1}, "explain", "job.log")
}
