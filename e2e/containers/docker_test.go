//go:build linux

package containers_test

import (
	"baton/internal/testenv"
	"baton/internal/testenv/clients"
	"baton/internal/testenv/expect"
	"baton/internal/testenv/laptop"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestAContainerJobHasGitHubsLayoutAndFailsWithOneError(t *testing.T) {
	testenv.Slow(t)
	s := laptop.NewDockerSite(t, `
on: push
jobs:
  test:
    runs-on: ubuntu-latest
    container:
      image: IMAGE
      env:
        A: container
        B: container
      volumes: [/scratch]
      options: --hostname box
    steps:
      - uses: actions/checkout@v4
      - run: |
          paths="$PWD $HOME $GITHUB_EVENT_PATH $RUNNER_TEMP"
          echo "$paths $A $B [$ON_HOST] $(uname -n) $(git log --format=%s)" | sed 's/[0-9][0-9]*/N/g'
          test -z "$BASH_VERSION" -a -d /scratch -a ! -e /var/run/docker.sock -a -n '${{ job.container.id }}'
          echo "C=later" >> "$GITHUB_ENV"
        env:
          B: step
      - run: echo "$C"; exit 2
  mapped:
    runs-on: custom
    steps:
      - run: echo "mapped $HOME"`)
	s.Env = append(s.Env, "ON_HOST=leaked")
	s.Run("sh", "-c", "git init -q && git add . && git commit -qm first")
	s.Expect(1, laptop.Counts{
		"] /__w/N/N /github/home /github/workflow/event.json /__w/_temp container step [] box first\n": 1,
		"] later\n":               1,
		"] mapped /github/home\n": 1,
		"error:":                  1,
		"error: Process completed with exit code 2.": 1,
	}, "run", "--report", "r.json", "-P", "custom="+testenv.Image(t), "--cpus", "4000")
	expect.Queries(t, testenv.ReadFile(t, s.Dir, "r.json"), map[string]string{
		"join(findings.*.cause)":     "code",
		"join(findings.*.exit_code)": "2",
	})
}

func TestActionsRunAsAnyUserInAnImageWithMuslAndNoGlibc(t *testing.T) {
	testenv.Slow(t)
	s := laptop.NewDockerSite(t, `
on: push
jobs:
  test:
    runs-on: x
    container:
      image: baton-test-musl
      options: --user 1234:1234 -e PATH
      volumes: ["${{ github.workspace }}:/src"]
    steps:
      - uses: actions/checkout@v4
      - run: |
          /hello
          touch "$RUNNER_TOOL_CACHE/$$" "$HOME/f" made
          test ! -e /lib64 -a -e /src/made
      - uses: ./js`)
	testenv.Program(t, "node")
	testenv.WriteFiles(t, s.Dir, map[string]string{
		"js/action.yml": `
runs:
  using: node24
  main: main.js`,
		"js/main.js": `
require('http').get(process.env.ACTIONS_RESULTS_URL, response => {
  console.log('uid', process.getuid(), 'served', response.statusCode)
  response.resume()
})`,
		"image/hello.c": `
#include <stdio.h>
int main() { puts("linked to musl"); }`,
		"image/Dockerfile": `
FROM ` + testenv.Image(t) + `
FROM scratch
COPY --from=0 /bin/busybox /bin/
RUN ["/bin/busybox", "--install", "/bin"]
COPY hello /
COPY ld-musl* /lib/`,
	})
	s.Run(testenv.Program(t, "musl-gcc"), "-o", "image/hello", "image/hello.c")
	s.Run("sh", "-c", "cp -L /lib/ld-musl-*.so.1 image && docker build -q -t baton-test-musl image")
	s.Expect(0, laptop.Counts{"] linked to musl\n": 1, "] uid 1234 served 404\n": 1}, "run")
}

func TestServicesAreHealthyBeforeTheFirstStep(t *testing.T) {
	testenv.Slow(t)
	const workflow = `
on: push
jobs:
  inside:
    runs-on: x
    container: IMAGE
    services: &services
      web:
        image: IMAGE
        entrypoint: sh
        command: -c "sleep 1; echo $GREETING $TOKEN > /tmp/index.html; exec busybox httpd -f -p 80 -h /tmp"
        env:
          GREETING: hello
          TOKEN: ${{ secrets.TOKEN }}
        ports: [80]
        options: --health-cmd "curl -sf localhost | grep $TOKEN" --health-interval 200ms --health-retries 100
      off:
        image: ${{ vars.UNSET }}
    steps:
      - run: curl -s web
  outside:
    runs-on: x
    services: *services
    steps:
      - run: curl -s --noproxy "*" 127.0.0.1:${{ job.services.web.ports[80] }}
  dying:
    runs-on: x
    services:
      db:
        image: IMAGE
        command: sh -c "echo set a password; exit 3"
    steps:
      - run: docker wait ${{ job.services.db.id }}
  sick:
    runs-on: x
    services:
      db:
        image: IMAGE
        command: sh -c "echo no disk; sleep 600"
        options: --health-cmd false --health-interval 100ms --health-retries 1
    steps:
      - run: echo wrong`
	laptop.NewDockerSite(t, workflow).Expect(1, laptop.Counts{
		"[inside] hello ***\n":                             1,
		"[outside] hello ***\n":                            1,
		"config: The service 'db' failed its health check": 1,
		"│ no disk":                                        1,
		"wrong":                                            0,
		"notice: The service 'db' exited with code 3 while the job ran; its last line was: set a password": 1,
	}, "run", "-s", "TOKEN=hunter2hunter2")
}

func TestDockerActions(t *testing.T) {
	testenv.Slow(t)
	s := laptop.NewDockerSite(t, `
on: push
jobs:
  host:
    runs-on: x
    steps: &steps
      - uses: actions/checkout@v4
      - id: built
        uses: $/greet
        with:
          who: two words
        env:
          KEPT: step
      - uses: docker://IMAGE
        with:
          entrypoint: printf
          args: <%s>\n "a b" ${{ steps.built.outputs.answer }}
      - run: cat made
      - id: plain
        uses: ./plain
      - run: test ${{ steps.plain.outputs.user }} = nobody
  container:
    runs-on: x
    container: IMAGE
    steps: *steps`)
	testenv.WriteFiles(t, s.Dir, map[string]string{
		"greet/action.yml": `
inputs:
  who: {}
runs:
  using: docker
  image: Dockerfile
  args: ["${{ inputs.who }}"]
  env:
    KEPT: action
    SET: action
  pre-entrypoint: /stage
  post-entrypoint: /stage`,
		"greet/Dockerfile": `
FROM ` + testenv.Image(t) + `
COPY main stage /
RUN chmod +x /stage
ENTRYPOINT ["sh", "/main"]`,
		"plain/Dockerfile": `
FROM ` + testenv.Image(t) + `
USER nobody
CMD echo user=$(id -un) >> $GITHUB_OUTPUT`,
		"greet/stage": `#!/bin/sh
echo "stage [$STATE_seen]"
echo seen=yes >> $GITHUB_STATE`,
		"greet/main": `
echo "<$1> $INPUT_WHO $PWD $GITHUB_WORKSPACE $KEPT $SET"
test -s "$GITHUB_EVENT_PATH" && echo answer=42 >> "$GITHUB_OUTPUT"
echo "by the action" > made
echo "::warning file=/github/workspace/made,line=1::look"`,
	})
	s.Expect(0, laptop.Counts{
		"] <two words> two words /github/workspace /github/workspace step action\n": 2,
		"] <a b>\n":             2,
		"] <42>\n":              2,
		"] by the action\n":     2,
		"warning: made:1: look": 2,
		"] stage []":            2,
		"] stage [yes]":         2,
		"Step 1/":               2,
	}, "run")
}

func TestMistakesInContainersAreNamed(t *testing.T) {
	testenv.Slow(t)
	const workflow = `
on: push
jobs:
  option:
    runs-on: x
    container:
      image: IMAGE
      options: --tpu=4
    steps:
      - run: echo wrong
  name:
    runs-on: x
    container: Not An Image
    steps:
      - run: echo wrong
  user:
    runs-on: x
    container:
      image: IMAGE
      options: --user nosuch
    steps:
      - run: echo wrong
  quotes:
    runs-on: x
    container:
      image: IMAGE
      options: --health-cmd 'pg_isready -U x'
    steps:
      - run: echo wrong
  device:
    runs-on: x
    container:
      image: IMAGE
      options: --device /dev/nosuch
    steps:
      - run: echo wrong
  base:
    runs-on: x
    steps:
      - run: mkdir a; echo "FROM $TESTBED_REGISTRY/nosuch" > a/Dockerfile
      - uses: ./a
  gpus:
    runs-on: x
    container:
      image: IMAGE
      options: --gpus all
    steps:
      - run: echo wrong`
	laptop.NewDockerSite(t, workflow).Expect(1, laptop.Counts{
		"config: The container's options cannot be honoured: --tpu is for Kubernetes": 1,
		"config: 'Not An Image' is not the name of an image":                          1,
		"config: The engine refuses the container":                                    2,
		"only double quotes group words":                                              2,
		"config: Step 'Run ./a': Building":                                            1,
		"config: The engine cannot give GPUs":                                         1,
		"error:":                                                                      7,
		"wrong":                                                                       0,
	}, "run")
}

func TestFourJobsShareOnePullFromAFaultyPrivateRegistry(t *testing.T) {
	testenv.Slow(t)
	s := laptop.NewDockerSite(t, `
on: push
jobs:
  leg:
    runs-on: x
    strategy:
      fail-fast: false
      matrix:
        n: [1, 2, 3, 4]
    container:
      image: ${{ vars.REGISTRY }}/private:1
      credentials:
        username: me
        password: ${{ secrets.PASSWORD }}
    steps:
      - run: cat /mark`)
	open := os.Getenv("TESTBED_REGISTRY")
	dockerfile := "FROM " + testenv.Image(t) + "\nRUN echo pulled > /mark\n"
	testenv.WriteFiles(t, s.Dir, map[string]string{"image/Dockerfile": dockerfile})
	s.Run("sh", "-c", `docker build -q -t "$0" image && docker push -q "$0" && docker rmi "$0"`, open+"/private:1")

	// The private registry is the open one behind a password. Its first two answers about a manifest are errors.
	var outage atomic.Int64
	outage.Store(2)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: open})
	private := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch {
		case password != "open sesame":
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, `{"errors": [{"code": "UNAUTHORIZED", "message": "who are you"}]}`, http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, "/manifests/") && outage.Add(-1) >= 0:
			http.Error(w, "try later", http.StatusServiceUnavailable)
		default:
			proxy.ServeHTTP(w, r)
		}
	}))
	defer private.Close()

	args := []string{"run", "--var", "REGISTRY=" + private.Listener.Addr().String(), "-s"}
	s.Expect(1, laptop.Counts{"network: The engine lacks the image": 1}, append(args, "PASSWORD=open sesame")...)
	s.Expect(1, laptop.Counts{"error: ": 4, "the expression gave nothing": 5}, append(args, "OTHER=given")...)
	s.Env = append(s.Env, "BATON_OFFLINE=")
	s.Expect(1, laptop.Counts{"config: Cannot pull": 1}, append(args, "PASSWORD=wrong")...)
	s.Expect(0, laptop.Counts{"/private:1\n": 1, "] pulled\n": 4, "sesame": 0}, append(args, "PASSWORD=open sesame")...)
	if outage.Load() >= 0 {
		t.Error("the pull did not meet the outage")
	}
}

func TestAnOrdinaryUserIsLeftNoFileOfRoots(t *testing.T) {
	testenv.Slow(t)
	s := laptop.NewDockerSite(t, `
on: push
jobs:
  inside:
    runs-on: x
    container: IMAGE
    steps:
      - uses: actions/checkout@v4
      - run: mkdir -p a/b && touch a/b/c && chmod 700 a && id -u
  outside:
    runs-on: x
    steps:
      - uses: docker://IMAGE
        with:
          args: sh -c "mkdir -p a/b && touch a/b/c"
      - run: id -u; stat -c %U a/b/c`)
	const nobody = 65534
	program := filepath.Join(s.Home(), "baton")
	s.Run("sh", "-c", `cp "$0" "$1" && chown -R "$2" ..`, testenv.BuildBaton(t), program, fmt.Sprint(nobody))
	host, _ := cuttingProxy(t, math.MaxInt64) // Only root can use the engine's own socket.
	cmd := s.Command("run", "--memory", "1G")
	cmd.Path = program
	cmd.Env = append(cmd.Environ(), "DOCKER_HOST="+host, "HOME="+s.Home())
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	out := laptop.Start(t, cmd).Finish(0)
	expect.Text(t, out,
		"[inside] 0\n",
		"[outside] 65534\n[outside] root\n",
		"notice: Memory and CPU were measured but not limited")
}

func TestGitHubsArtifactClientWorksInAContainer(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	image := testenv.Image(t)
	s := clients.NewSite(t, `
on: push
jobs:
  produce:
    runs-on: x
    container:
      image: ${{ vars.IMAGE }}
      volumes: ["${{ vars.MODULES }}:${{ vars.MODULES }}:ro"]
    steps:
      - run: seq 3000000 > big; test -S /var/run/docker.sock
      - uses: $/js
        with:
          script: await artifact.uploadArtifact('a', ['big'], '.')
  consume:
    needs: produce
    runs-on: x
    steps:
      - uses: $/js
        with:
          script: await artifact.downloadArtifact((await artifact.getArtifact('a')).artifact.id)
      - run: seq 3000000 | cmp - big && echo same`)
	s.Expect(0, laptop.Counts{"] same\n": 1},
		"run", "--var", "IMAGE="+image, "--var", "MODULES="+clients.Modules(t),
		"--container-daemon-socket", os.Getenv("DOCKER_HOST"))
}
