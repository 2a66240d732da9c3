package host

import (
	"baton/internal/sandbox"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// lookPath finds a program on the command's PATH, where os/exec would search Baton's own. Relative paths start at dir.
func lookPath(program, dir, path string) (string, error) {
	folders := filepath.SplitList(path)
	if runtime.GOOS == "windows" && (program == "bash" || program == "sh") {
		folders = withGitBash(folders, dir, path)
	}
	if filepath.Base(program) != program {
		folders = []string{""}
	}
	for _, folder := range folders {
		candidate := filepath.Join(folder, program)
		if !filepath.IsAbs(candidate) {
			candidate = filepath.Join(dir, candidate)
		}
		if found, err := exec.LookPath(candidate); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("%s: %w", program, sandbox.ErrNotFound)
}

// withGitBash adds the folder of the bash of Git for Windows, whose installer leaves it off PATH.
// It drops the folders of Windows' own bash, which starts Linux, where the job's paths mean nothing.
func withGitBash(folders []string, dir, path string) []string {
	folders = slices.DeleteFunc(folders, func(folder string) bool {
		return slices.Contains([]string{"system32", "windowsapps"}, strings.ToLower(filepath.Base(folder)))
	})
	if git, err := lookPath("git", dir, path); err == nil {
		folders = append(folders, filepath.Join(git, "..", "..", "bin"))
	}
	return folders
}
