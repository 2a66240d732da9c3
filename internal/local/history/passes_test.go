package history

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func TestRunsThatShareAHomeNeverSeeHalfASketch(t *testing.T) {
	home := t.TempDir()
	var runs sync.WaitGroup
	for run := range byte(4) {
		runs.Go(func() {
			passes := OpenPasses(home)
			for range 30 {
				if err := passes.Keep("job", bytes.Repeat([]byte{run}, 50_000)); err != nil {
					t.Error(err)
				}
				if got := passes.Last("job"); len(got) != 50_000 || bytes.Count(got, got[:1]) != len(got) {
					t.Errorf("read %d bytes, or those of two sketches", len(got))
				}
			}
		})
	}
	runs.Wait()
}

func TestTheJobsThatPassedLongestAgoAreForgotten(t *testing.T) {
	passes := OpenPasses(t.TempDir())
	keep := func(key string) {
		if err := passes.Keep(key, []byte("sketch")); err != nil {
			t.Fatal(err)
		}
	}
	for i := range MaxPasses {
		keep(fmt.Sprint(i))
		if err := os.Chtimes(filepath.Join(passes.dir, fmt.Sprint(i)), time.Time{}, time.Unix(int64(1000+i), 0)); err != nil {
			t.Fatal(err)
		}
	}
	keep("0")
	keep("new")
	if err := passes.Prune(); err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]bool{"0": true, "1": false, "2": true, "new": true} {
		if kept := passes.Last(key) != nil; kept != want {
			t.Errorf("%s is kept: %v", key, kept)
		}
	}
}
