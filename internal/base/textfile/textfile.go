// Package textfile reads the text files that users write.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const mebibyte = 1 << 20

// Read returns a file's text, without its byte order mark. The limit is in bytes.
func Read(path string, limit int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := Prefix(file, limit+1)
	if err != nil {
		return "", err
	}
	if len(text) > limit {
		return "", fmt.Errorf("%s:1:1: the file is larger than the limit of %d MiB", path, limit/mebibyte)
	}
	return text, nil
}

// Decode returns the text in r, without its byte order mark. If the mark says UTF-16, the text is turned into UTF-8.
func Decode(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Prefix returns at most limit bytes of the text in r, without its byte order mark.
func Prefix(r io.Reader, limit int) (string, error) {
	data, err := io.ReadAll(io.LimitReader(Decode(r), int64(limit)))
	return string(data), err
}
