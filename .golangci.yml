version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - forbidigo
    - gochecknoinits
    - gocognit
    - gocritic
    - lll
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        # A folder imports only from those to its left. The folders in one pair of braces do not import each other.
        # base < workflow < engine < {sandbox, forge, storage} < job < {source, protocol} < {runner, server} < local < cli
        # Tests may also import from the right, to check a package together with its users.
        layer-base:
          list-mode: lax
          files: ["**/internal/base/**", "!$test"]
          deny: &upward
            - {pkg: baton/, desc: imports go only to the left; see docs/architecture.md}
          allow:
            - baton/internal/base
        layer-workflow:
          list-mode: lax
          files: ["**/internal/workflow/**", "!$test"]
          deny: *upward
          allow:
            - baton/internal/base
            - baton/internal/workflow
        layer-engine:
          list-mode: lax
          files: ["**/internal/engine/**", "!$test"]
          deny: *upward
          allow:
            - baton/internal/base
            - baton/internal/workflow
            - baton/internal/engine
        layer-sandbox:
          list-mode: lax
          files: ["**/internal/sandbox/**", "!**/sandboxtest/*.go", "!$test"]
          deny: *upward
          allow:
            - baton/internal/base
            - baton/internal/workflow
            - baton/internal/engine
            - baton/internal/sandbox
        layer-forge:
          list-mode: lax
          files: ["**/internal/forge/**", "!$test"]
          deny: *upward
          allow:
            - baton/internal/base
            - baton/internal/workflow
            - baton/internal/engine
            - baton/internal/forge
        layer-storage:
          list-mode: lax
          files: ["**/internal/storage/**", "!$test"]
          deny: *upward
          allow:
            - baton/internal/base
            - baton/internal/workflow
            - baton/internal/engine
            - baton/internal/storage
        layer-job:
          list-mode: lax
          files: ["**/internal/job/**", "!$test"]
          deny: *upward
          allow:
            - baton/internal/base
            - baton/internal/workflow
            - baton/internal/engine
            - baton/internal/sandbox
            - baton/internal/forge
            - baton/internal/storage
            - baton/internal/job
        layer-source:
          list-mode: lax
          files: ["**/internal/source/**", "!$test"]
          deny: *upward
          allow:
            - baton/internal/base
            - baton/internal/workflow
            - baton/internal/engine
            - baton/internal/sandbox
            - baton/internal/forge
            - baton/internal/storage
            - baton/internal/job
            - baton/internal/source
        layer-protocol:
          list-mode: lax
          files: ["**/internal/protocol/**", "!$test"]
          deny: *upward
          allow:
            - baton/internal/base
            - baton/internal/workflow
            - baton/internal/engine
            - baton/internal/sandbox
            - baton/internal/forge
            - baton/internal/storage
            - baton/internal/job
            - baton/internal/protocol
        layer-runner:
          list-mode: lax
          files: ["**/internal/runner/**", "!$test"]
          deny: *upward
          allow:
            - baton/internal/base
            - baton/internal/workflow
            - baton/internal/engine
            - baton/internal/sandbox
            - baton/internal/forge
            - baton/internal/storage
            - baton/internal/job
            - baton/internal/source
            - baton/internal/protocol
            - baton/internal/runner
        layer-server:
          list-mode: lax
          files: ["**/internal/server/**", "!$test"]
          deny: *upward
          allow:
            - baton/internal/base
            - baton/internal/workflow
            - baton/internal/engine
            - baton/internal/sandbox
            - baton/internal/forge
            - baton/internal/storage
            - baton/internal/job
            - baton/internal/source
            - baton/internal/protocol
            - baton/internal/server
        layer-local:
          list-mode: lax
          files: ["**/internal/local/**", "!$test"]
          deny: *upward
          allow:
            - baton/internal/base
            - baton/internal/workflow
            - baton/internal/engine
            - baton/internal/sandbox
            - baton/internal/forge
            - baton/internal/storage
            - baton/internal/job
            - baton/internal/source
            - baton/internal/protocol
            - baton/internal/runner
            - baton/internal/server
            - baton/internal/local
        layer-cli:
          list-mode: lax
          files: ["**/internal/cli/**", "!$test"]
          deny: *upward
          allow:
            - baton/internal/base
            - baton/internal/workflow
            - baton/internal/engine
            - baton/internal/sandbox
            - baton/internal/forge
            - baton/internal/storage
            - baton/internal/job
            - baton/internal/source
            - baton/internal/protocol
            - baton/internal/runner
            - baton/internal/server
            - baton/internal/local
            - baton/internal/cli
        # Text and state in, values and decisions out.
        pure:
          list-mode: strict
          files: &pure
            - "**/internal/{workflow,engine}/**"
            - "**/internal/{base/suggest,base/mask,job/command,job/problemmatcher,server/web/graph,cli/dotenv}/*.go"
            - "!**/internal/engine/diagnose/rank/train/*.go"
            - "!$test"
          allow:
            - $gostd
            - baton/internal/base/bytesize
            - baton/internal/base/mask
            - baton/internal/base/pattern
            - baton/internal/base/clip
            - baton/internal/base/suggest
            - baton/internal/base/textfile
            - baton/internal/engine
            - baton/internal/workflow
            - github.com/dlclark/regexp2/v2
            - github.com/robfig/cron/v3
            - go.yaml.in/yaml/v4
        no-io:
          files: *pure
          deny:
            - {pkg: os, desc: a pure package does no I/O}
            - {pkg: net/http, desc: a pure package does no I/O}
        # What a step means is written once, above every executor.
        job:
          files: ["**/internal/job/*.go", "!$test"]
          deny:
            - {pkg: baton/internal/sandbox/, desc: steps see only the sandbox interface}
            - {pkg: os, desc: steps reach files and processes through the sandbox}
        executors:
          files: ["**/internal/sandbox/**", "!$test"]
          deny:
            - {pkg: baton/internal/workflow, desc: an executor knows nothing of workflows}
        start-up:
          files: [$all]
          deny:
            - {pkg: k8s.io/client-go/kubernetes, desc: every command would pay for the scheme of every API group}
        flags:
          files: ["**/internal/**", "!**/internal/cli/*.go"]
          deny:
            - {pkg: github.com/spf13/cobra, desc: only the command line parses flags}
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - {pattern: '^(os\.Exit|log\.Fatal.*|panic)$', msg: return an error}
    gocognit:
      min-complexity: 32
    lll:
      line-length: 130
      tab-width: 4
    staticcheck:
      checks: [all, -ST1005] # messages about workflows are spelt as GitHub's
  exclusions:
    rules:
      - {path: (cmd/baton|internal/engine/diagnose/rank/train)/main.go, linters: [forbidigo]}
      - {linters: [errcheck], source: '^\s*defer .*Close\(.*\)$'} # of what was only read
      - {linters: [revive], text: error-strings}

formatters:
  enable: [gofumpt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
