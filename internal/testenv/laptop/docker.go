//go:build unix

package laptop

import (
	"baton/internal/testenv"
	"path/filepath"
	"strings"
	"testing"
)

// NewDockerSite makes a site whose workflow says IMAGE for the test bed's image, and marks the test as parallel.
// When the test ends, no container, network or work folder of its runs may be left.
func NewDockerSite(t *testing.T, workflow string) *Site {
	t.Helper()
	t.Parallel()
	s := NewSite(t, strings.ReplaceAll(workflow, "IMAGE", testenv.Image(t)))
	t.Cleanup(func() {
		folders, _ := filepath.Glob(filepath.Join(s.Home(), "work", "*")) // The pattern is valid.
		objects := s.Owned("ps", "-aq") + s.Owned("network", "ls", "-q")
		if objects != "" || len(folders) > 0 {
			t.Errorf("left behind: %s %v", objects, folders)
		}
	})
	return s
}

// Owned runs a docker command that lists objects, and limits it to those that the site's first run made.
func (s *Site) Owned(args ...string) string {
	workDir := filepath.Join(s.Home(), "work", "1")
	return s.Run("docker", append(args, "--filter", "label=dev.baton.work-dir="+workDir)...)
}
