package baseline

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func factsIn(text string) []fact {
	log := NewFailedLog()
	_, _ = io.WriteString(log, text+"\n")
	return log.recorder.facts.all
}

func changesBetween(passed, failed string) (changes []string) {
	log := NewFailedLog()
	_, _ = io.WriteString(log, failed)
	for _, change := range log.ChangesSince(Decode(sketchOf(passed).Encode())) {
		changes = append(changes, change.String())
	}
	return changes
}

func TestEachFormReadsItsExample(t *testing.T) {
	for _, f := range forms {
		for _, prefix := range []string{"", gitHubTime + "#12 4.103 "} {
			var shown []string
			for _, found := range factsIn(prefixed(prefix, f.example)) {
				shown = append(shown, found.name+" "+found.shortVersion())
				if found.family != f.family || !isVersion(found.shortVersion()) {
					t.Errorf("%q gives %+v", f.example, found)
				}
			}
			if got := strings.Join(shown, ", "); got != f.shows || got == "" || f.reason == "" {
				t.Errorf("%q after %q shows %q, want %q", f.example, prefix, got, f.shows)
			}
		}
	}
}

func TestOtherLinesShowNoFacts(t *testing.T) {
	for _, line := range []string{
		"+ pip install numpy==1.26.4",
		"E       assert x==1",
		"tests/test_a.py::test_b[cuda-8-1] PASSED",
		"Setting up build cache",
		"Successfully installed pip-***",
		"Runner name: '***'",
		"Version: 20250812.370",
		"Digest: " + exampleDigest + "\nsomething else\nStatus: Downloaded newer image for node:10",
		"Using cached numpy-1.26.4.whl (18 MB)",
		"ssh deploy@10.0.0.1",
	} {
		if found := factsIn(line); found != nil {
			t.Errorf("%q shows %+v", line, found)
		}
	}
}

func TestChanges(t *testing.T) {
	const pip = "Successfully installed "
	otherDigest := "sha256:" + strings.Repeat("ab", 32)
	for name, c := range map[string]struct {
		passed string
		failed string
		want   []string
	}{
		"the same": {pip + "a-1.0 b-2.0", pip + "b-2.0 a-1.0", nil},
		"across tools and spellings": {
			pip + "Typing_Extensions-4.1", " + typing-extensions==4.2",
			[]string{"typing-extensions was 4.1, and is now 4.2"},
		},
		"one name in two families":      {"Setting up six (1.0) ...", "six==2.0", nil},
		"it failed before it installed": {pip + "a-1.0\n" + pip + "a-2.0 b-1.0", pip + "a-1.0", nil},
		"a new dependency":              {pip + "a-1.0 b-1.0", pip + "a-1.0 b-1.0 c-3.0", []string{"c 3.0 is new"}},
		"the pass had a cache":          {pip + "a-1.0", pip + "a-1.0 b-1.0 c-3.0", nil},
		"only listed after the failure": {pip + "a-1.0 b-1.0", "a==1.0\nb==1.0\npip==24.0", nil},
		"two versions in either order": {
			"Compiling syn v1.0.1\nCompiling syn v2.0.1", "Compiling syn v2.0.1\nCompiling syn v1.0.1", nil,
		},
		"one of two versions": {
			"Compiling syn v2.0.1\nCompiling syn v1.0.1", "Compiling syn v2.0.2\nCompiling syn v1.0.1",
			[]string{"syn was 2.0.1, and is now 2.0.2"},
		},
		"another pod of one scale set": {"Runner name: 'gpu-frp8k-runner-bfczb'", "Runner name: 'gpu-bdg2g-runner-994rg'", nil},
		"the most useful first": {
			"Runner name: 'one'\nSetting up zlib (1.2) ...\n" + pip + "a-1.0.0 b-1.0.0 c-1.0.0\n" +
				"Digest: " + exampleDigest + "\nStatus: Image is up to date for node:latest",
			"Runner name: 'two'\nSetting up zlib (2.0) ...\n" + pip + "a-1.0.1 b-1.1.0 c-2.0.0 d-1\n" +
				"#4 [1/2] FROM docker.io/library/node@" + otherDigest,
			[]string{
				"docker.io/library/node was sha256:14fa22a8989c, and is now sha256:abababababab",
				"c was 1.0.0, and is now 2.0.0",
				"b was 1.0.0, and is now 1.1.0",
				"d 1 is new",
				"a was 1.0.0, and is now 1.0.1",
				"zlib was 1.2, and is now 2.0",
				"the runner was one, and is now two",
			},
		},
		"masked in the pass":     {"a==1.0+hunter2\n::add-mask::hunter2", "a==2.0", nil},
		"masked in the failure":  {"a==1.0+hunter2", "::add-mask::hunter2\na==2.0", nil},
		"part of what is masked": {"::add-mask::a==1.0+hunter2\na==1.0+hunter2", "a==2.0", nil},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, changesBetween(c.passed, c.failed)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func installed(count int, version string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, " + %s==%s\n", word(i), version)
	}
	return text.String()
}

func TestManyPackagesLeaveRoomForTheRunner(t *testing.T) {
	changes := changesBetween(installed(2*maxFacts, "1.0")+"Runner: one", installed(2*maxFacts, "2.0")+"Runner: two")
	if len(changes) != maxPackageChanges+1 || !slices.Contains(changes, "the runner was one, and is now two") {
		t.Errorf("%q", changes)
	}
}

func TestNothingIsNewBesideAPassThatShowedTooMuch(t *testing.T) {
	last := fmt.Sprintf(" + %s==1.0\n", word(maxPackageFacts))
	if changes := changesBetween(installed(maxPackageFacts+1, "1.0"), installed(5, "1.0")+last); changes != nil {
		t.Errorf("%q", changes)
	}
}

func TestTheJointOfALineThatWasCutIsNoFact(t *testing.T) {
	for padding := range 16 {
		line := "Successfully installed " + strings.Repeat("x", padding+1) + "-1.2.3"
		for i := range 600 {
			line += fmt.Sprintf(" pkg%dx-1.2.3", 1000+i)
		}
		found := factsIn(line)
		for _, f := range found[1:] {
			if len(f.name) != len("pkg1000x") || f.version != "1.2.3" {
				t.Errorf("with %d of padding, it shows %+v", padding, f)
			}
		}
		if len(found) < 250 {
			t.Errorf("it shows only %d", len(found))
		}
	}
}
