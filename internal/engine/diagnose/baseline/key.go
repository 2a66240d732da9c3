package baseline

import (
	"crypto/sha256"
	"fmt"
)

// Key names the sketch of one job, from the parts that set the job apart from all others. The key is safe in a file's name.
func Key(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:16])
}
