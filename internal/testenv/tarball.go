package testenv

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
)

// Tarball packs pairs of name and content, as executable files. A content of "-> target" makes a link.
func Tarball(tb testing.TB, pairs ...string) []byte {
	tb.Helper()
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	writer := tar.NewWriter(zipper)
	for ; len(pairs) > 0; pairs = pairs[2:] {
		header := &tar.Header{Name: pairs[0], Mode: 0o755, Size: int64(len(pairs[1]))}
		content := pairs[1]
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			header.Typeflag = tar.TypeSymlink
			header.Linkname = target
			header.Size = 0
			content = ""
		}
		if err := writer.WriteHeader(header); err != nil {
			tb.Fatal(err)
		}
		if _, err := writer.Write([]byte(content)); err != nil {
			tb.Fatal(err)
		}
	}

	if err := writer.Close(); err != nil {
		tb.Fatal(err)
	}
	if err := zipper.Close(); err != nil {
		tb.Fatal(err)
	}
	return packed.Bytes()
}
