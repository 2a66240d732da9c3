package runstore

import (
	"baton/internal/base/logs"
	"baton/internal/base/usererr"
	"baton/internal/engine/report"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// ReadLog passes on the log of a try, from an offset to its present end, in blocks of whole lines.
// It returns the offset that it has reached.
func ReadLog(try report.Try, offset int64, emit func(block []byte) error) (int64, error) {
	file, err := os.Open(try.Log)
	if errors.Is(err, fs.ErrNotExist) {
		if try.Conclusion == "" { // The try has not written its first line yet.
			return offset, nil
		}
		return offset, usererr.NotFound.Errorf("the job's log is gone")
	}
	if err != nil {
		return offset, fmt.Errorf("read the job's log: %w", err)
	}
	defer file.Close()
	return new(logs.Reader).Follow(file, offset, emit)
}
