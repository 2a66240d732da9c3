package testenv

import (
	"archive/tar"
	"bytes"
	"cmp"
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
		headerErr := writer.WriteHeader(header)
		if _, err := writer.Write([]byte(content)); cmp.Or(headerErr, err) != nil {
			tb.Fatal(headerErr, err)
		}
	}
	if err := cmp.Or(writer.Close(), zipper.Close()); err != nil {
		tb.Fatal(err)
	}
	return packed.Bytes()
}
