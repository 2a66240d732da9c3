package job

import (
	"baton/internal/base/mask"
	"baton/internal/engine/result"
	"fmt"
	"sync"
)

// Limits on what the steps of one job can make their runner keep in memory. Other jobs live in the same process.
const (
	maxAssignments     = 100_000
	maxAssignedBytes   = 128 << 20
	maxPathFolders     = 10_000
	maxProblemMatchers = 100

	maxMasks     = 10_000
	maxMaskBytes = 4 << 20
	// maxFragmentedBytes bounds the secrets that are also hidden in wrapped base64, which takes hundreds of times their size.
	maxFragmentedBytes = 256 << 10
)

// Limits on the job's result, which must fit in a message to the server.
const (
	maxNotices    = 100
	maxNameLength = 1024
	maxTextLength = 16 << 10
)

// allowance counts the variables, outputs and state that a job's steps set. It is safe for concurrent use.
type allowance struct {
	mu             sync.Mutex
	entries, bytes int
}

// spend counts assignments, or returns an error if the job may not have them.
func (a *allowance) spend(entries, bytes int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.entries+entries > maxAssignments || a.bytes+bytes > maxAssignedBytes {
		const message = "a job may set %d variables, outputs and states, of %d MiB in all; pass large data in files"
		return fmt.Errorf(message, maxAssignments, maxAssignedBytes>>20)
	}
	a.entries += entries
	a.bytes += bytes
	return nil
}

// maskBudget counts the secrets that a job's steps add.
type maskBudget struct{ count, bytes, fragmentedBytes int }

// spend counts a secret, each line of which is hidden apart. It reports whether the job may have it.
func (b *maskBudget) spend(size, lines int) bool {
	b.count += lines
	b.bytes += size
	return b.count <= maxMasks && b.bytes <= maxMaskBytes
}

// spendOnFragments counts a secret that is to be hidden in wrapped base64 too, or reports false if there is no room for that.
func (b *maskBudget) spendOnFragments(size int) bool {
	total := b.fragmentedBytes + min(size, mask.MaxFragmented)
	if total > maxFragmentedBytes {
		return false
	}
	b.fragmentedBytes = total
	return true
}

func wholeMasksNotice() string {
	const notice = "The job masks more than %d KiB. Later values are hidden, except in base64 that is wrapped over lines."
	return fmt.Sprintf(notice, maxFragmentedBytes>>10)
}

func tooManyMasksFault() *result.Fault {
	const message = "The job was stopped, since it masks more than its limit of %d lines, or of %d MiB"
	return &result.Fault{
		Cause:   result.CauseCode,
		Message: fmt.Sprintf(message, maxMasks, maxMaskBytes>>20),
		Advice:  "use ::add-mask:: for secrets only, and keep large data out of the log",
	}
}
