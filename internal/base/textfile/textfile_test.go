package textfile_test

import (
	"baton/internal/base/textfile"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadDecodesAndThenAppliesTheLimit(t *testing.T) {
	const limit = len("on:")
	path := filepath.Join(t.TempDir(), "file")
	for content, fits := range map[string]bool{
		"on:":                     true,
		"\xef\xbb\xbfon:":         true,
		"\xff\xfeo\x00n\x00:\x00": true,
		"\xfe\xff\x00o\x00n\x00:": true,
		"on:x":                    false,
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		text, err := textfile.Read(path, limit)
		if fits && (err != nil || text != "on:") {
			t.Errorf("%q reads as %q, %v", content, text, err)
		}
		if !fits && (err == nil || !strings.HasPrefix(err.Error(), path+":1:1: the file is larger")) {
			t.Errorf("%q is not refused for its size: %v", content, err)
		}
	}
}
