package scheduler

import (
	"baton/internal/engine/result"
	"baton/internal/protocol/rpc"
	"baton/internal/protocol/task"
	"baton/internal/server/runs/store"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
)

const (
	// maxTask keeps an answer small enough for a runner to read. One that it could not read would hold up all of its jobs.
	maxTask = rpc.MaxMessage / 2
	// maxTasksInAnswer is the size after which an answer gets no more tasks. The rest are for the next poll.
	maxTasksInAnswer = rpc.MaxMessage / 8
	// largeContexts is the size from which tasks take turns to be encoded, so that their memory does not add up.
	largeContexts = 1 << 20
)

type leasedTask struct {
	lease store.Lease
	task  *task.Task
}

// encodeTasks returns the assignments of as many of the tasks as an answer has room and time for.
func (s *Scheduler) encodeTasks(ctx context.Context, tasks []leasedTask) []*rpc.Assignment {
	if len(tasks) == 0 {
		return nil
	}
	ctx, stop := context.WithTimeout(ctx, s.limits.Lease/10) // The runner has other leases to renew.
	defer stop()

	var assignments []*rpc.Assignment
	size := 0
	for _, t := range tasks {
		if size >= maxTasksInAnswer {
			break
		}
		if encoded, hadTurn := s.encodeInTurn(ctx, t); hadTurn {
			assignments = append(assignments, &rpc.Assignment{Lease: t.lease.ID, Task: encoded})
			size += len(encoded)
		}
	}
	return assignments
}

// encodeInTurn returns a task's JSON or, if that cannot be sent, that of a task which only says why.
// It reports false if ctx ends before it is the turn of a large task.
func (s *Scheduler) encodeInTurn(ctx context.Context, t leasedTask) ([]byte, bool) {
	contexts := t.task.Contexts.Value()
	if contexts.Size() > largeContexts {
		if s.encoding.Acquire(ctx, 1) != nil {
			return nil, false
		}
		defer s.encoding.Release(1)
		if !contexts.FitsJSON(maxTask) {
			return refusal(t.lease, tooLarge()), true
		}
	}

	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(t.task); err != nil {
		return refusal(t.lease, &result.Fault{Cause: result.CauseConfig, Message: "The job cannot be sent: " + err.Error()}), true
	}
	if encoded.Len() > maxTask {
		return refusal(t.lease, tooLarge()), true
	}
	return encoded.Bytes(), true
}

func refusal(l store.Lease, fault *result.Fault) []byte {
	encoded, _ := json.Marshal(task.Task{JobID: l.JobID, Fault: fault}) // It holds only texts and numbers.
	return encoded
}

func tooLarge() *result.Fault {
	const message = "The job's inputs, variables, secrets and the outputs that it needs are over %d MiB together"
	return &result.Fault{
		Cause:   result.CauseConfig,
		Message: fmt.Sprintf(message, maxTask>>20),
		Advice:  "pass large data as artifacts",
	}
}
