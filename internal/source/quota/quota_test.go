package quota_test

import (
	"baton/internal/base/filelock"
	"baton/internal/source/quota"
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestTrimRemovesWhatWasUnusedLongestAndIsNotInUse(t *testing.T) {
	root := t.TempDir()
	for hours, name := range []string{"last", "recent", "fits", "old", "needed", "locked", "oldest"} {
		testenv.WriteFiles(t, root, map[string]string{name + "/file": strings.Repeat("x", 100<<10)})
		then := time.Now().Add(-time.Duration(hours) * time.Hour)
		expect.NoError(t, os.Chtimes(filepath.Join(root, name), then, then))
	}
	testenv.WriteFiles(t, root, map[string]string{"killed.partial/file": "", "killed.download": "", "locked.download": ""})
	lock, err := filelock.Try(filepath.Join(root, "locked.lock"))
	expect.NoError(t, err)
	defer lock.Close()

	trim := func(rule quota.Rule) string {
		rule.Needed = func(dir string) bool { return filepath.Base(dir) == "needed" }
		expect.NoError(t, quota.Trim(quota.Find(root, "*"), rule))
		var left []string
		for _, path := range quota.Find(root, "*") {
			if filepath.Ext(path) != ".lock" {
				left = append(left, filepath.Base(path))
			}
		}
		return strings.Join(left, " ")
	}
	expect.Equal(t, "fits last locked locked.download needed recent", trim(quota.Rule{Bytes: 550 << 10}))
	expect.Equal(t, "last locked locked.download needed recent", trim(quota.Rule{Grace: 90 * time.Minute}))
	expect.Equal(t, "last locked locked.download needed", trim(quota.Rule{}))
}
