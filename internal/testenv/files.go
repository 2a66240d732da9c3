package testenv

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// WriteFiles creates files under dir, given by slash-separated paths.
func WriteFiles(tb testing.TB, dir string, files map[string]string) {
	tb.Helper()
	for name, content := range files {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			tb.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			tb.Fatal(err)
		}
	}
}

// WorkflowFiles turns pairs of a name and a text into files for WriteFiles. The name "ci" stands for .github/workflows/ci.yml.
func WorkflowFiles(pairs ...string) map[string]string {
	files := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		files[".github/workflows/"+pair[0]+".yml"] = pair[1]
	}
	return files
}

// ReadFile returns the content of a file that must exist. Its path is given in parts.
func ReadFile(tb testing.TB, elem ...string) string {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join(elem...))
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

// Exists reports whether there is a file or folder at a path, which is given in parts.
func Exists(elem ...string) bool {
	_, err := os.Stat(filepath.Join(elem...))
	return err == nil
}
