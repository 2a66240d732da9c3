package sandbox

import "fmt"

// ProcessLimit bounds the processes of a job. On Linux, threads count as processes. A zero limit is none.
type ProcessLimit struct {
	// Job is the most that the job may have, and Pool the most that all the host jobs of its runner may have together.
	Job, Pool int64
	// Share is what the job may keep when the pool is full.
	Share int64
	// Container is the most that each of the job's containers may have. An engine starts them, so they are in no pool.
	Container int64
}

// TooManyProcesses says that a job has reached a limit on its processes.
type TooManyProcesses struct{ Limit int64 }

func (e TooManyProcesses) Error() string {
	return fmt.Sprintf("The job reached its limit of %d processes and threads", e.Limit)
}
