package host

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// kernelListsChildren is false on a kernel built without CONFIG_PROC_CHILDREN.
var kernelListsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

// children returns the children of those threads of a process that match a glob.
// A process can end at any time, so what cannot be read is passed over.
func children(parent int, threads string) []int {
	if !kernelListsChildren() {
		return scanForChildren(parent)
	}
	var pids []int
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/%s/children", parent, threads))
	for _, list := range lists {
		data, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(data)) {
			if pid, err := strconv.Atoi(field); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// scanForChildren reads the parent of every process, which is slow but works on any kernel.
func scanForChildren(parent int) []int {
	return slices.DeleteFunc(allProcesses(), func(pid int) bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		return !strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent))
	})
}

func allProcesses() []int {
	var pids []int
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}
