package baseline

import "baton/internal/engine/result"

// family is a set of things whose names mean the same wherever they are printed.
type family struct {
	// id goes into stored hashes, so it must not change.
	id   string
	kind result.ChangeKind
	// order puts first the changes that most often break a job.
	order int
}

var (
	images      = family{id: "image", kind: result.ChangeImage, order: 0}
	python      = family{id: "python", kind: result.ChangePackage, order: 1}
	conda       = family{id: "conda", kind: result.ChangePackage, order: 1}
	node        = family{id: "node", kind: result.ChangePackage, order: 1}
	crates      = family{id: "crate", kind: result.ChangePackage, order: 1}
	goModules   = family{id: "go", kind: result.ChangePackage, order: 1}
	gems        = family{id: "gem", kind: result.ChangePackage, order: 1}
	composer    = family{id: "composer", kind: result.ChangePackage, order: 1}
	jars        = family{id: "jar", kind: result.ChangePackage, order: 1}
	tools       = family{id: "tool", kind: result.ChangePackage, order: 1}
	actions     = family{id: "action", kind: result.ChangePackage, order: 2}
	runnerImage = family{id: "runner-image", kind: result.ChangeRunner, order: 3}
	system      = family{id: "system", kind: result.ChangePackage, order: 4}
	runners     = family{id: "runner", kind: result.ChangeRunner, order: 5}
)

// form is one way in which a program prints the version of something.
type form struct {
	family family
	// These three fields are a quick test that spares nearly all lines the pattern. After its indentation, a line must
	// begin with one of starts or, if there are none, with a name and then afterName. It must also contain holds.
	starts    []string
	afterName string
	holds     string
	// isHeading says that the line with that start is a heading. The pattern is then tried on each line below it, as
	// "heading\nline", until one does not match.
	isHeading bool
	// pattern may match several times in a line. Its first group is the name, and its second the version.
	// The templates name and version, such as "$2", may say otherwise.
	pattern string
	name    string
	version string
	// installs says that the program prints this for all that it installs, whatever it has in its caches.
	installs bool
	reason   string
	example  string
	// shows is what the example gives.
	shows string
}

// These are parts of patterns. They are narrow, because a version is the only text that a sketch keeps.
const (
	aName    = `([A-Za-z0-9_][\w.+-]*)`
	aPath    = `(@?\w[\w./~-]*)`
	aVersion = `(v?\d[\w.+~:!-]*)`
	anImage  = `([a-z0-9][\w./:-]*)`
	aDigest  = `(sha256:[0-9a-f]{64})`
	aCommit  = `([0-9a-f]{40})`
)

const (
	runnerName    = "the runner"
	exampleDigest = "sha256:14fa22a8989cd64ce811db9d47e3ed2910e0f2d95323240e23bc928201bbf313"
	exampleCommit = "11bd71901bbe5b1630ceea73d27597364c9af683"
)

var forms = []form{
	{
		family:   python,
		starts:   []string{"Successfully installed "},
		installs: true,
		pattern:  ` ([A-Za-z0-9][\w.-]*)-(\d[\w.+!]*)`,
		reason:   "pip ends with all that it has installed. RubyGems and cpanm use the same words.",
		example:  "Successfully installed pip-23.2.1 typing_extensions-4.12.2 nvidia-cublas-cu12-12.4.5.8",
		shows:    "pip 23.2.1, typing_extensions 4.12.2, nvidia-cublas-cu12 12.4.5.8",
	},
	{
		family:  python,
		starts:  []string{"Requirement already satisfied: "},
		pattern: `^Requirement already satisfied: ([A-Za-z0-9][\w.-]*).* \(` + aVersion + `\)$`,
		reason:  "pip gives the version of what it found installed.",
		example: "Requirement already satisfied: requests>=1.0.0 in /usr/lib/python2.7/dist-packages " +
			"(from coveralls-merge) (2.9.1)",
		shows: "requests 2.9.1",
	},
	{
		family:   python,
		starts:   []string{"+ ", "~ "},
		holds:    "==",
		installs: true,
		pattern:  `^[+~] ` + aName + `==` + aVersion + `(?: \(from .*)?$`,
		reason:   "uv lists what it has installed, with a tilde if that was there before.",
		example:  " + setuptools==65.5.0\n ~ pip==23.2.1",
		shows:    "setuptools 65.5.0, pip 23.2.1",
	},
	{
		family:    python,
		afterName: "==",
		pattern:   `^` + aName + `==` + aVersion + `$`,
		reason:    "pip freeze prints requirements.",
		example:   "setuptools==65.5.0",
		shows:     "setuptools 65.5.0",
	},
	{
		family:    python,
		starts:    []string{"Package "},
		isHeading: true,
		pattern:   `^Package +Version.*\n(?:[- ]+|` + aName + ` +` + aVersion + `(?: .*)?)$`,
		reason:    "pip list and uv pip list print a table.",
		example:   "Package    Version\n---------- -------\npip        23.2.1\nsetuptools 65.5.0\nDone in 3 s\nretries 3",
		shows:     "pip 23.2.1, setuptools 65.5.0",
	},
	{
		family:   python,
		starts:   []string{"- Installing "},
		installs: true,
		pattern:  `^- Installing ` + aName + ` \(` + aVersion + `\)$`,
		reason:   "Poetry lists what it installs.",
		example:  "  - Installing numpy (1.26.4)",
		shows:    "numpy 1.26.4",
	},
	{
		family:    conda,
		afterName: " ",
		holds:     "::",
		installs:  true,
		pattern:   `^` + aName + ` +[\w./-]+::[\w.+-]+-(\d[\w.+!]*)-\w+$`,
		reason:    "conda lists the new packages with their channels and builds.",
		example:   "  numpy              conda-forge/linux-64::numpy-2.0.2-py39h9cb892a_1 ",
		shows:     "numpy 2.0.2",
	},
	{
		family:   conda,
		starts:   []string{"+ "},
		installs: true,
		pattern:  `^\+ ` + aName + ` +` + aVersion + `  +\w+  +\S+ +(?:Cached|[\d.]+ ?[kMG]?B)$`,
		reason:   "mamba and micromamba list each package with its build, its channel and its size.",
		example:  "  + libzlib    1.3.2  h25fd6f3_3  conda-forge     64kB",
		shows:    "libzlib 1.3.2",
	},
	{
		family:  system,
		starts:  []string{"Setting up "},
		pattern: `^Setting up ` + aName + `(?::\w+)? \(` + aVersion + `\) \.\.\.$`,
		reason:  "dpkg names each package that apt installs or upgrades.",
		example: "Setting up libudev1:amd64 (252.38-1~deb12u1) ...",
		shows:   "libudev1 252.38-1~deb12u1",
	},
	{
		family:    system,
		afterName: " is already ",
		pattern:   `^` + aName + ` is already the newest version \(` + aVersion + `\)\.$`,
		reason:    "apt gives the version of what it found installed.",
		example:   "automake is already the newest version (1:1.15-4ubuntu1).",
		shows:     "automake 1:1.15-4ubuntu1",
	},
	{
		family:  system,
		starts:  []string{"("},
		holds:   ") Installing ",
		pattern: `^\( *\d+/\d+\) Installing ` + aName + ` \(` + aVersion + `\)$`,
		reason:  "Alpine's apk counts what it installs.",
		example: "(3/12) Installing libcurl (8.5.0-r0)",
		shows:   "libcurl 8.5.0-r0",
	},
	{
		family:   node,
		starts:   []string{"+ "},
		installs: true,
		pattern:  `^\+ ` + aPath + `[@ ](\d+\.\d+\.\d[\w.+-]*)(?: \(.* is available\))?$`,
		reason:   "pnpm lists the direct dependencies. So did npm up to version 6, with an @ before the version.",
		example:  "+ @types/ms 2.1.0\n+ neovim@4.5.0\n+ sleep 1.5",
		shows:    "@types/ms 2.1.0, neovim 4.5.0",
	},
	{
		family:  node,
		starts:  []string{"├", "└", "│", "+-", "`-", "|"},
		holds:   "@",
		pattern: `^[│├└─┬|+` + "`" + ` -]*[─┬-] ` + aPath + `@(\d+\.\d+\.\d[\w.+-]*)(?: deduped)?$`,
		reason:  "npm ls and Yarn print a tree. A plain npm install prints no versions.",
		example: "├─┬ is-odd@3.0.0\n│ └── is-number@6.0.0\n├─ @types/ms@2.1.0\n│ ├── UNMET OPTIONAL DEPENDENCY fsevents@2.3.3",
		shows:   "is-odd 3.0.0, is-number 6.0.0, @types/ms 2.1.0",
	},
	{
		family:  crates,
		starts:  []string{"Compiling "},
		pattern: `^Compiling ` + aName + ` v(\d[\w.+-]*)(?: \(.*)?$`,
		reason:  "Cargo names each crate that it builds.",
		example: "   Compiling itoa v1.0.11",
		shows:   "itoa 1.0.11",
	},
	{
		family:  crates,
		starts:  []string{"Checking "},
		pattern: `^Checking ` + aName + ` v(\d[\w.+-]*)(?: \(.*)?$`,
		reason:  "cargo check and clippy name each crate that they check.",
		example: "    Checking shop v0.1.0 (/work/shop)",
		shows:   "shop 0.1.0",
	},
	{
		family:  goModules,
		starts:  []string{"go: downloading "},
		pattern: `^go: downloading ` + aPath + ` ` + aVersion + `$`,
		reason:  "Go names each module that is not in its cache.",
		example: "go: downloading github.com/google/go-cmp v0.7.0",
		shows:   "github.com/google/go-cmp v0.7.0",
	},
	{
		family:  gems,
		starts:  []string{"Installing "},
		pattern: `^Installing ` + aName + ` (\d+\.[\w.]*\w)(?: \([\w. -]+\))?(?: with native extensions|\.)?$`,
		reason:  "Bundler names each gem that it installs. NuGet uses the same words, and a full stop.",
		example: "Installing ffi 1.11.1 with native extensions\nInstalling System.Buffers 4.0.0.",
		shows:   "ffi 1.11.1, System.Buffers 4.0.0",
	},
	{
		family:  gems,
		starts:  []string{"Using "},
		pattern: `^Using ([a-z][\w-]*) (\d+\.[\w.]+)$`,
		reason:  "Bundler names each gem that it found installed.",
		example: "Using minitest 5.11.3",
		shows:   "minitest 5.11.3",
	},
	{
		family:   composer,
		starts:   []string{"- Installing "},
		installs: true,
		pattern:  `^- Installing ([\w.-]+/[\w.-]+) \(` + aVersion + `\)`,
		reason:   "Composer lists what it installs.",
		example:  "  - Installing symfony/yaml (v4.2.2): Downloading (100%)",
		shows:    "symfony/yaml v4.2.2",
	},
	{
		family:  jars,
		starts:  []string{"Downloaded", "[INFO] Downloaded"},
		holds:   ".jar (",
		pattern: `/([\w.-]+)/(\d[\w.-]*)/[\w.-]+\.jar \(`,
		reason:  "Maven gives the address of each jar that is not in its cache.",
		example: "[INFO] Downloaded from central: https://repo.example.com/junit/junit/4.12/junit-4.12.jar (315 kB at 2.1 MB/s)",
		shows:   "junit 4.12",
	},
	{
		family:  jars,
		starts:  []string{"[INFO] --- "},
		pattern: `^\[INFO\] --- ([\w.-]+):(\d[\w.-]*):`,
		reason:  "Maven names each plugin that it runs.",
		example: "[INFO] --- maven-compiler-plugin:3.8.1:compile (default-compile) @ shop ---",
		shows:   "maven-compiler-plugin 3.8.1",
	},
	{
		family:  tools,
		starts:  []string{"Successfully set up "},
		pattern: `^Successfully set up (CPython|PyPy) \(` + aVersion + `\)$`,
		reason:  "actions/setup-python says what a version such as 3.x came to.",
		example: "Successfully set up CPython (3.12.4)",
		shows:   "CPython 3.12.4",
	},
	{
		family:  tools,
		starts:  []string{"Using CPython "},
		pattern: `^Using (CPython) ` + aVersion + `(?: interpreter at: .*)?$`,
		reason:  "uv names the Python of a new environment.",
		example: "Using CPython 3.11.7 interpreter at: v/bin/python",
		shows:   "CPython 3.11.7",
	},
	{
		family:  tools,
		starts:  []string{"go version go"},
		pattern: `^(go) version go` + aVersion + ` \w+/\w+$`,
		reason:  "actions/setup-go runs go version.",
		example: "go version go1.26.8 linux/amd64",
		shows:   "go 1.26.8",
	},
	{
		family:  tools,
		starts:  []string{"node: v"},
		pattern: `^(node): ` + aVersion + `$`,
		reason:  "actions/setup-node prints the version that it chose.",
		example: "node: v20.20.2",
		shows:   "node v20.20.2",
	},
	{
		family:  actions,
		starts:  []string{"Download action repository "},
		pattern: `^Download action repository '([\w./@-]+)' \(SHA:` + aCommit + `\)$`,
		reason:  "GitHub's runner gives the commit behind an action's tag, which its owner can move.",
		example: "Download action repository 'actions/checkout@v4' (SHA:" + exampleCommit + ")",
		shows:   "actions/checkout@v4 11bd71901bbe",
	},
	{
		family:  actions,
		starts:  []string{"Using "},
		pattern: `^Using ([\w./-]+@[\w./-]+) \(` + aCommit + `\)$`,
		reason:  "Baton gives the commit behind an action's tag.",
		example: "Using actions/setup-go@v5 (" + exampleCommit + ")",
		shows:   "actions/setup-go@v5 11bd71901bbe",
	},
	{
		family:    images,
		starts:    []string{"Digest: "},
		isHeading: true,
		name:      "$2",
		version:   "$1",
		pattern:   `^Digest: ` + aDigest + `\nStatus: (?:Downloaded newer image|Image is up to date) for ` + anImage + `$`,
		reason:    "docker pull gives the digest, and then the image's name.",
		example:   "Digest: " + exampleDigest + "\nStatus: Downloaded newer image for node:10",
		shows:     "node:10 sha256:14fa22a8989c",
	},
	{
		family:  images,
		starts:  []string{"#"},
		holds:   " FROM ",
		pattern: `^#\d+ \[[^\]]*\] FROM ` + anImage + `@` + aDigest + `$`,
		reason:  "BuildKit gives the digest of each base image.",
		example: "#4 [ 1/13] FROM docker.io/library/python:3.11-slim@" + exampleDigest,
		shows:   "docker.io/library/python:3.11-slim sha256:14fa22a8989c",
	},
	{
		family:  images,
		starts:  []string{"Using the image "},
		pattern: `^Using the image ` + anImage + ` \(` + aDigest + `\)$`,
		reason:  "Baton gives the digest of each container's image.",
		example: "Using the image postgres:16 (" + exampleDigest + ")",
		shows:   "postgres:16 sha256:14fa22a8989c",
	},
	{
		family:    runnerImage,
		starts:    []string{"Image: "},
		isHeading: true,
		name:      "the runner's image",
		version:   "$1 $2",
		pattern:   `^Image: ([a-z][\w.-]*)\nVersion: (\d{8}[\d.]*)$`,
		reason:    "A runner that GitHub hosts gives its image, and the version of that.",
		example:   "Image: ubuntu-24.04\nVersion: 20250804.2.0",
		shows:     "the runner's image ubuntu-24.04 20250804.2.0",
	},
	{
		family:  runners,
		starts:  []string{"Current runner version: "},
		name:    "the runner's version",
		version: "$1",
		pattern: `^Current runner version: '([\d.]+)'$`,
		reason:  "GitHub's runner starts with its version.",
		example: "Current runner version: '2.328.0'",
		shows:   "the runner's version 2.328.0",
	},
	{
		family:  runners,
		starts:  []string{"Runner name: "},
		name:    runnerName,
		version: "$1",
		pattern: `^Runner name: '([\w.-]+?)(?:(?:-\w{5})?-runner-\w{5})?'$`,
		reason: "A self-hosted runner gives its name. The controller for Kubernetes ends that differently for each job, " +
			"and so does GitHub after a space.",
		example: "Runner name: 'gpu-7'\n" +
			"Runner name: 'linux-amd64-cpu-8-frp8k-runner-bfczb'\n" +
			"Runner name: 'GitHub Actions 1000001234'",
		shows: "the runner gpu-7, the runner linux-amd64-cpu-8",
	},
	{
		family:  runners,
		starts:  []string{"Runner: "},
		name:    runnerName,
		version: "$1",
		pattern: `^Runner: ([\w.-]+)$`,
		reason:  "Baton's runner gives its name.",
		example: "Runner: gpu-7",
		shows:   "the runner gpu-7",
	},
}
