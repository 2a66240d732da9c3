package kube

import (
	"baton/internal/base/bytesize"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"cmp"
	"fmt"
	"strings"

	core "k8s.io/api/core/v1"
)

// ending returns why nothing more can run in the pod, or nil.
func (s sighting) ending() *result.Fault {
	fault := &result.Fault{Cause: result.CauseRunnerLost, SandboxLost: true}
	disruption := s.condition(core.DisruptionTarget)
	job := s.container(jobContainer).State.Terminated
	// An eviction that is called off leaves its condition behind for a while.
	disrupted := disruption.Status == core.ConditionTrue && (s.DeletionTimestamp != nil || s.deleted || job != nil)
	switch said := strings.TrimSuffix(strings.TrimSpace(cmp.Or(s.Status.Message, disruption.Message)), "."); {
	case s.Status.Reason == "Evicted" && (strings.Contains(said, "ephemeral") || strings.Contains(said, "EmptyDir")):
		fault.Cause = result.CauseDiskFull
		fault.Message = "The job's pod was evicted: " + said
		fault.Advice = "raise ephemeral-storage in its template, or have it write less"
	case s.Status.Reason == "Evicted":
		fault.Message = "The job's pod was evicted: " + said
	case disrupted:
		how := map[string]string{
			"PreemptionByScheduler":  "was preempted",
			"DeletionByTaintManager": "lost its node",
			"DeletionByPodGC":        "lost its node",
		}[disruption.Reason]
		fault.Message = fmt.Sprintf("The job's pod %s: %s", cmp.Or(how, "was evicted"), said)
	case s.deleted || s.DeletionTimestamp != nil:
		fault.Message = "The job's pod was deleted"
	case job != nil && job.Reason == "OOMKilled":
		fault.Cause = result.CauseOutOfMemory
		fault.Message = "The kernel killed the whole container for memory"
		fault.Advice = "raise the job's memory limit, or have it use less"
		if most := s.Spec.Containers[len(s.Spec.Containers)-1].Resources.Limits.Memory(); most.Sign() > 0 {
			fault.Message += ", at its limit of " + bytesize.Format(most.Value())
		}
	case s.Status.Phase == core.PodFailed && s.Status.Reason != "": // as when the kubelet refuses it, or its node shuts down
		fault.Message = fmt.Sprintf("The job's pod failed (%s): %s", s.Status.Reason, said)
	case job != nil:
		fault.Cause = result.CauseExecutor
		fault.Message = fmt.Sprintf("The job's container stopped, with exit code %d", job.ExitCode)
	case s.nodeIsLost():
		fault.Message = "The job's pod lost its node, which has stopped answering"
	default:
		return nil
	}
	if s.Spec.NodeName != "" {
		fault.Evidence = []string{fmt.Sprintf("The pod %s was on the node %s", s.Name, s.Spec.NodeName)}
	}
	return fault
}

// nodeIsLost reads the one change that is made to a pod when its node falls silent, minutes before it is evicted.
func (s sighting) nodeIsLost() bool {
	return len(s.Spec.ReadinessGates) == 0 && s.condition(core.PodReady).Status == core.ConditionFalse && s.condition(core.ContainersReady).Status == core.ConditionTrue
}

// startFault returns why a container will not start, or nil while it may.
func startFault(c core.ContainerStatus, location string) *result.Fault {
	state := *cmp.Or(c.State.Waiting, &core.ContainerStateWaiting{})
	if ended := c.State.Terminated; ended != nil && (ended.Reason == "StartError" || ended.Reason == "ContainerCannotRun") {
		state.Reason = "RunContainerError"
		state.Message = ended.Message
	}
	// The runtime's own words come last.
	said := state.Message
	for _, layer := range []string{"desc = ", "ErrImagePull: ", "failed to resolve reference ", "unable to start container process: "} {
		if i := strings.LastIndex(said, layer); i >= 0 {
			said = said[i+len(layer):]
		}
	}
	if _, rest, quotesImage := strings.Cut(said, `": `); quotesImage && strings.HasPrefix(said, `"`) {
		said = rest
	}
	switch state.Reason {
	case "ErrImagePull", "ImagePullBackOff", "RegistryUnavailable":
		fault := mistake(location, "check its name; a private image needs 'credentials', or imagePullSecrets in the pod's template", "Cannot pull %s: %s", c.Image, said)
		switch {
		case strings.Contains(said, "QPS exceeded"): // the kubelet's own queue
			return nil
		case strings.Contains(said, "no space left on device"):
			fault.Cause = result.CauseDiskFull
			fault.Advice = "give the nodes larger disks"
		case !sandbox.IsPullRefused(said):
			fault.Cause = result.CauseNetwork
			fault.Advice = "check the nodes' way to the registry"
		}
		return fault
	case "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		if strings.Contains(said, "timed out") || strings.Contains(said, "deadline exceeded") { // the kubelet tries again
			return nil
		}
		fault := mistake(location, "", "The container of %s cannot start: %s", c.Image, said)
		if c.Name == jobContainer && strings.Contains(said, `"sh"`) {
			fault.Advice = "an image without a shell needs a runner with --agent-image"
		}
		return fault
	}
	return nil
}

// queued returns why the pod has no node yet, or "".
func (s sighting) queued() string {
	switch scheduled := s.condition(core.PodScheduled); {
	case scheduled.Status != core.ConditionFalse:
		return ""
	case scheduled.Reason == core.PodReasonSchedulingGated && len(s.Spec.SchedulingGates) > 0:
		return "the job's pod is held by " + s.Spec.SchedulingGates[0].Name
	default:
		message, _, _ := strings.Cut(scheduled.Message, " preemption: ")
		message, _, _ = strings.Cut(message, " no new claims to deallocate")
		return "the job's pod cannot be scheduled: " + strings.TrimRight(message, ". ")
	}
}
