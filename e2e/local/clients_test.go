//go:build unix

package local_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/clients"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// servers gives the cache protocol that the clients speak with github.com, and with a host that fails their check.
// Neither host is contacted.
var servers = map[string]string{"github.com": "v2", "ghes.invalid": "v1"}

func TestGitHubsArtifactClientsMoveFilesByteForByte(t *testing.T) {
	testenv.Slow(t)
	for server := range servers {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			s := clients.NewSite(t, `
on: push
jobs:
  produce:
    runs-on: x
    outputs:
      sums: ${{ steps.make.outputs.sums }}
      url: ${{ steps.up.outputs.url }}
    steps:
      - id: make
        run: |
          test -z "$ACTIONS_RUNTIME_TOKEN"
          mkdir -p d/sub
          head -c 20000000 /dev/urandom > d/big
          echo text > 'd/sub/größe 1.txt'
          : > d/empty
          echo "sums=$(cat d/big d/sub/* d/empty | cksum)" >> "$GITHUB_OUTPUT"
      - id: up
        uses: $/js
        with:
          script: |
            const files = ['d/big', 'd/sub/größe 1.txt', 'd/empty']
            await artifact.uploadArtifact('new', files, 'd', {compressionLevel: 0, retentionDays: 2})
            await artifact2.uploadArtifact('old', files, 'd', {compressionLevel: 0})
            await artifact.uploadArtifact('', [files[1]], 'd', {skipArchive: true})
            await artifact.uploadArtifact('doomed', [files[2]], 'd')
            await artifact2.deleteArtifact('doomed')
            await artifact.uploadArtifact('new', [files[2]], 'd').catch(e => core.info('@again: ' + e.message))
            core.setOutput('url', process.env.GITHUB_SERVER_URL + '/x')
            core.info('@token ' + process.env.ACTIONS_RUNTIME_TOKEN)
  consume:
    needs: produce
    runs-on: x
    steps:
      - uses: $/js
        with:
          script: |
            const {artifacts} = await artifact.listArtifacts()
            core.info('@names ' + artifacts.map(a => a.name))
            for (const [client, name] of [[artifact, 'old'], [artifact2, 'new'], [artifact, 'größe 1.txt']]) {
              const found = (await client.getArtifact(name)).artifact
              const got = await client.downloadArtifact(found.id, {path: name, expectedHash: found.digest})
              if (got.digestMismatch || !found.digest) core.setFailed('wrong digest for ' + name)
            }
      - run: |
          for d in old new; do test "$(cat $d/big $d/sub/* $d/empty | cksum)" = "${{ needs.produce.outputs.sums }}"; done
          cmp größe*/größe* new/sub/größe*
          echo "@url ${{ needs.produce.outputs.url }} $GITHUB_SERVER_URL"`)
			s.Expect(0, laptop.Counts{
				"] @names größe 1.txt,new,old\n":                           1,
				"already exists on the workflow run":                       1,
				"] @token ***\n":                                           1,
				"] @url https://" + server + "/x https://" + server + "\n": 1,
			}, "run", "--github-instance", server)

			expect.Queries(t, s.Expect(0, nil, "artifacts", "list", "--format", "json"), map[string]string{
				"join(artifacts.*.name)":                            "größe 1.txt,new,old",
				"artifacts[1].expires_at < artifacts[2].expires_at": "true",
				"artifacts[0].size":                                 "5",
			})
			s.Expect(0, nil, "artifacts", "download", "n?w", "größe 1.txt", "-D", "out")
			expect.Equal(t, "text\n", testenv.ReadFile(t, s.Dir, "out/new/sub/größe 1.txt"))
			expect.Equal(t, "text\n", testenv.ReadFile(t, s.Dir, "out/größe 1.txt"))
			expect.Equal(t, 20_000_000, len(testenv.ReadFile(t, s.Dir, "out/new/big")))
			s.Expect(1, laptop.Counts{"exists": 1}, "artifacts", "download", "new", "-D", "out")
			s.Expect(1, laptop.Counts{"did you mean 'old'": 1}, "artifacts", "download", "olt")
		})
	}
}

func TestGitHubsCacheClientOnBothProtocols(t *testing.T) {
	testenv.Slow(t)
	for server, protocol := range servers {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			// Past these sizes each protocol uploads in several parts.
			size := "40000000"
			if protocol == "v2" {
				size = "140000000"
			}
			// The alias is off, as it is for actions/cache, which does not hold the artifact client.
			s := clients.NewSite(t, `
on: push
env:
  BATON_ARTIFACT_ALIAS: false
jobs:
  save:
    runs-on: x
    outputs:
      sum: ${{ steps.make.outputs.sum }}
    steps:
      - id: make
        run: |
          mkdir d
          head -c `+size+` /dev/urandom > d/big
          echo "sum=$(cksum < d/big)" >> "$GITHUB_OUTPUT"
      - uses: $/js
        with:
          script: |
            core.info('@miss ' + await cache.restoreCache(['d'], 'deps-1'))
            core.info('@saved ' + (await cache.saveCache(['d'], 'deps-1') > 0))
  restore:
    needs: save
    runs-on: x
    steps:
      - uses: $/js
        with:
          script: core.info('@hit ' + await cache.restoreCache(['d'], 'deps-2', ['other', 'deps-']))
      - run: test "$(cksum < d/big)" = "${{ needs.save.outputs.sum }}"; echo small > d/big
      - uses: $/js
        with:
          script: |
            core.info('@again ' + await cache.saveCache(['d'], 'deps-1'))
            await cache.saveCache(['d'], 'deps-2')`)
			out := s.Expect(0, laptop.Counts{
				"] @miss undefined\n": 1,
				"] @saved true\n":     1,
				"] @hit deps-1\n":     1,
				"] @again -1\n":       1,
			},
				"run", "--github-instance", server, "--var", "ACTIONS_STEP_DEBUG=true")
			if !strings.Contains(out, "Cache service version: "+protocol) {
				t.Errorf("the client did not speak %s", protocol)
			}
			s.Expect(0, laptop.Counts{"deps-1": 1, "deps-2": 1}, "cache", "list")
			s.Expect(2, laptop.Counts{"not a negative one": 1}, "cache", "prune", "--unused-for=-1h")
			s.Expect(0, laptop.Counts{"deps-": 0}, "cache", "prune", "--unused-for", "3d")
			s.Expect(0, laptop.Counts{"deps-1": 1, "deps-2": 0}, "cache", "prune", "--quota", "1M")
			s.Expect(1, laptop.Counts{"nothing was deleted": 1}, "cache", "delete", "deps-2", "deps-9")
			s.Expect(0, laptop.Counts{"deps-2": 1}, "cache", "delete", "deps-2")
			s.Expect(0, laptop.Counts{"No caches": 1}, "cache", "list")
		})
	}
}

func TestAPullRequestCannotPoisonTheDefaultBranchsCache(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := clients.NewSite(t, `
on: [push, pull_request, pull_request_target]
cache-mode: write
jobs:
  use:
    runs-on: x
    steps:
      - run: echo data > f
      - uses: $/js
        with:
          script: |
            core.info('@found ' + await cache.restoreCache(['f'], 'none', ['k-']))
            await cache.saveCache(['f'], 'k-' + process.env.GITHUB_EVENT_NAME)`)
	for _, step := range []struct{ event, found string }{
		{"pull_request", "undefined"},
		{"pull_request_target", "undefined"},
		{"push", "undefined"},
		{"pull_request", "k-pull_request"},
		{"push", "k-push"},
	} {
		s.Expect(0, laptop.Counts{"] @found " + step.found + "\n": 1}, "run", step.event)
	}
	s.Expect(0, laptop.Counts{"] @found k-push\n": 1}, "run", "--ref", "feature")
	s.Expect(0, laptop.Counts{"] @found undefined\n": 1}, "run", "--repository", "another/repository")
	s.Expect(0, laptop.Counts{"github.com/another/repository": 1}, "cache", "list", "--repository", "Another/Repository")

	namesake := filepath.Join(t.TempDir(), filepath.Base(s.Dir))
	expect.NoError(t, os.Rename(s.Dir, namesake))
	s.Dir = namesake
	s.Expect(0, laptop.Counts{"] @found undefined\n": 1}, "run")
}

func TestDownloadGivesBackWhatWasUploaded(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := clients.NewSite(t, `
on: push
jobs:
  up:
    runs-on: x
    steps:
      - run: echo text > bad.zip
      - uses: $/js
        with:
          script: |
            await artifact.uploadArtifact('a-taken', ['bad.zip'], '.')
            await artifact.uploadArtifact('', ['bad.zip'], '.', {skipArchive: true})
            await artifact2.uploadArtifact('packed.zip', ['bad.zip'], '.')`)
	s.Expect(0, nil, "run")
	testenv.WriteFiles(t, s.Dir, map[string]string{"out/a-taken": ""})
	s.Expect(1, laptop.Counts{"a-taken exists": 1, "out/bad.zip": 1}, "artifacts", "download", "-D", "out")
	if testenv.ReadFile(t, s.Dir, "out/bad.zip") != "text\n" || testenv.ReadFile(t, s.Dir, "out/packed.zip/bad.zip") != "text\n" {
		t.Error("the downloaded files differ")
	}
}

func TestTheNewestRunIsFoundWhenNumbersStartAgain(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const workflow = `
on: push
jobs:
  up:
    runs-on: x
    steps:
      - run: echo $WORD > f
      - uses: $/js
        with:
          script: await artifact.uploadArtifact('NAME-' + process.env.WORD, ['f'], '.')`
	s := clients.NewSite(t, workflow)
	home := t.TempDir()
	s.Env = append(s.Env, "BATON_HOME="+home)
	s.Expect(1, laptop.Counts{"there are no artifacts": 1}, "artifacts", "download")
	s.Expect(0, nil, "run", "--env", "WORD=first")
	s.Expect(0, nil, "run", "--env", "WORD=second")
	expect.NoError(t, os.RemoveAll(filepath.Join(home, "runs")))
	testenv.WriteFiles(t, s.Dir, map[string]string{".github/workflows/other.yml": strings.Replace(workflow, "NAME", "other", 1)})
	s.Expect(0, nil, "run", "--env", "WORD=third")
	s.Expect(0, laptop.Counts{
		"out/NAME-third":  1,
		"out/other-third": 1,
		"first":           0,
		"second":          0,
	}, "artifacts", "download", "-D", "out")
	for _, command := range []string{"list", "download"} {
		s.Expect(1, laptop.Counts{"has no artifacts from a run 99": 1}, "artifacts", command, "--run", "99")
	}
}
