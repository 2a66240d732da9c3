package explain

import (
	"archive/zip"
	"baton/internal/base/textfile"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	// zipMagic starts every zip file that holds anything.
	zipMagic   = "PK\x03\x04"
	bufferSize = 256 << 10
)

// folderReader and textReader make something of the two forms that a source can have. A zip file counts as a folder.
type (
	folderReader[T any] func(files fs.FS) (T, error)
	textReader[T any]   func(name string, text io.Reader) (T, error)
)

// readPath opens a file or a folder, and passes it to the reader for its form.
func readPath[T any](path string, asFolder folderReader[T], asText textReader[T]) (T, error) {
	var none T
	file, err := os.Open(path)
	if err != nil {
		return none, err
	}
	defer file.Close()

	info, err := file.Stat()
	if err != nil {
		return none, err
	}
	if info.IsDir() {
		return asFolder(os.DirFS(path))
	}
	if info.Size() > MaxInput {
		return none, errTooLarge
	}
	return readStream(filepath.Base(path), file, asFolder, asText)
}

// readStream passes a zip file or a text to the reader for its form.
func readStream[T any](name string, input io.Reader, asFolder folderReader[T], asText textReader[T]) (T, error) {
	raw := bufio.NewReaderSize(&limited{reader: input, left: MaxInput, over: errTooLarge}, bufferSize)
	magic, _ := raw.Peek(len(zipMagic)) // An error comes again with the next read.
	if string(magic) == zipMagic {
		return readArchive(raw, asFolder)
	}
	return asText(name, textfile.Decode(raw))
}

// readArchive copies a zip file to a temporary file, since it must be read from its end.
func readArchive[T any](input io.Reader, asFolder folderReader[T]) (T, error) {
	var none T
	file, err := os.CreateTemp("", "baton-")
	if err != nil {
		return none, err
	}
	defer func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}()
	size, err := io.Copy(file, input)
	if err != nil {
		return none, err
	}

	files, err := zip.NewReader(file, size)
	// A path that leaves the archive does no harm, because nothing is unpacked.
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return none, fmt.Errorf("the zip file is damaged or cut short: %w", err)
	}
	return asFolder(files)
}

// limited fails once more than its limit has been read. With io.LimitReader, the limit would look like the end.
type limited struct {
	reader io.Reader
	left   int64
	over   error
}

func (l *limited) Read(p []byte) (int, error) {
	n, err := l.reader.Read(p)
	l.left -= int64(n)
	if l.left < 0 {
		return n, l.over
	}
	return n, err
}
