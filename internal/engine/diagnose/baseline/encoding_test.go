package baseline

import (
	"baton/internal/engine/diagnose/logline"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const smallLog = "[rank0]: WARNING: took 1.5 s in /tmp/abc/x, 0 failed\nSuccessfully installed Private_Name-1.2.3\n"

func sealed(content []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clone(content), crc32.ChecksumIEEE(content))
}

// If this fails, stored sketches no longer mean what they did. Raise the version in header, and then change this.
func TestTheStoredFormIsStable(t *testing.T) {
	const want = "42534b010002b092cfea0efebed30efe689f4e05312e322e338877424d"
	if got := hex.EncodeToString(sketchOf(smallLog).Encode()); got != want {
		t.Errorf("got %s", got)
	}
}

func TestOfALogsTextOnlyVersionsAreStored(t *testing.T) {
	stored := strings.ToLower(string(sketchOf(smallLog).Encode()))
	for _, text := range []string{"warning", "took", "private", "name"} {
		if strings.Contains(stored, text) {
			t.Errorf("it holds %q", text)
		}
	}
}

func TestTheLargestSketchFitsAndSurvives(t *testing.T) {
	s := sketchOf(installed(2*maxFacts, strings.Repeat("1", maxVersionLength)) + distinctLines("compiled", 2*maxShapes))
	stored := s.Encode()
	if len(stored) > MaxSize || len(s.versions) != maxPackageFacts || !reflect.DeepEqual(s, Decode(stored)) {
		t.Errorf("it has %d bytes and %d facts, or is not decoded as it was", len(stored), len(s.versions))
	}
}

func TestWhatIsDamagedOrOfAnotherVersionIsNoSketch(t *testing.T) {
	stored := sketchOf(smallLog).Encode()
	for i := range stored {
		flipped := slices.Clone(stored)
		flipped[i] ^= 1
		if Decode(flipped) != nil || Decode(stored[:i]) != nil {
			t.Errorf("damage at byte %d is not noticed", i)
		}
	}
	content := stored[:len(stored)-crc32.Size]
	if Decode(sealed(content)) == nil {
		t.Fatal("the sketch itself is refused")
	}
	for name, changed := range map[string][]byte{
		"a later version":    bytes.Replace(content, []byte(header), []byte("BSK\x02"), 1),
		"a link for version": bytes.Replace(content, []byte("1.2.3"), []byte("1[x]2"), 1),
		"a version cut off":  content[:len(content)-1],
	} {
		if Decode(sealed(changed)) != nil {
			t.Errorf("%s is accepted", name)
		}
	}
}

func FuzzDecode(f *testing.F) {
	stored := sketchOf(smallLog).Encode()
	f.Add(stored[:len(stored)-crc32.Size])
	f.Fuzz(func(t *testing.T, content []byte) {
		s := Decode(sealed(content))
		if s != nil && !reflect.DeepEqual(s, Decode(s.Encode())) {
			t.Error("it does not survive being stored again")
		}
		s.Saw(logline.ShapeOf(content))
	})
}

func FuzzLog(f *testing.F) {
	for _, form := range forms {
		f.Add(form.example)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if Decode(sketchOf(text).Encode()) == nil {
			t.Error("its sketch cannot be read")
		}
		if changes := changesBetween(text, text); changes != nil {
			t.Errorf("it differs from itself: %q", changes)
		}
	})
}
