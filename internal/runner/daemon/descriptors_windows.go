package daemon

import "math"

// maxDescriptors returns how many files this process may have open. Windows sets no limit that matters.
func maxDescriptors() uint64 { return math.MaxUint64 }
