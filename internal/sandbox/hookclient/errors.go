package hookclient

import (
	"baton/internal/engine/result"
	"fmt"
	"strings"
)

// maxHookErrors is how many of a hook's errors are kept.
const maxHookErrors = 10

// hookErrors collects a hook's own errors and keeps them out of the log, so that a failure is told once.
type hookErrors struct{ messages []string }

// absorb keeps the error in a line, if it has one. It reports whether the line was meant for the runner alone.
func (h *hookErrors) absorb(line string) bool {
	message, isError := strings.CutPrefix(strings.TrimSpace(line), "::error::")
	if isError && len(h.messages) < maxHookErrors {
		unescaped := strings.NewReplacer("%0A", " ", "%0D", " ", "%25", "%").Replace(message)
		h.messages = append(h.messages, strings.Join(strings.Fields(unescaped), " "))
	}
	return isForRunner(line)
}

// isForRunner reports whether a line is one of a hook's errors, debug messages or echoed commands.
func isForRunner(line string) bool {
	return strings.HasPrefix(strings.TrimSpace(line), "::error::") ||
		strings.HasPrefix(line, "::debug::") ||
		strings.HasPrefix(line, "[command]")
}

// fault describes a failed command by the hook's last error or, if it gave none, by err, which may be nil.
func (h *hookErrors) fault(command string, err error) *result.Fault {
	reason := "it did not run the step to its end"
	if len(h.messages) > 0 {
		reason = fmt.Sprintf("%.1000s", h.messages[len(h.messages)-1])
	} else if err != nil {
		reason = err.Error()
	}
	return &result.Fault{Cause: result.CauseExecutor, Message: "The container hook failed in " + command + ": " + reason}
}
