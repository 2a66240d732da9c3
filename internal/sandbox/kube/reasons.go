package kube

import (
	"baton/internal/base/bytesize"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"cmp"
	"fmt"
	"strings"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ending returns why nothing more can run in the pod, or nil.
func (s sighting) ending() *result.Fault {
	fault := &result.Fault{Cause: result.CauseRunnerLost, SandboxLost: true}
	disruption := s.condition(core.DisruptionTarget)
	job := s.container(jobContainer).State.Terminated
	// An eviction that is called off leaves its condition behind for a while.
	disrupted := disruption.Status == core.ConditionTrue && (s.pod.DeletionTimestamp != nil || s.deleted || job != nil)
	said := strings.TrimSuffix(strings.TrimSpace(cmp.Or(s.pod.Status.Message, disruption.Message)), ".")
	switch {
	case s.pod.Status.Reason == "Evicted" && (strings.Contains(said, "ephemeral") || strings.Contains(said, "EmptyDir")):
		fault.Cause = result.CauseDiskFull
		fault.Message = "The job's pod was evicted: " + said
		fault.Advice = "raise ephemeral-storage in its template, or have it write less"
	case s.pod.Status.Reason == "Evicted":
		fault.Message = "The job's pod was evicted: " + said
	case disrupted:
		fault.Message = fmt.Sprintf("The job's pod %s: %s", describeDisruption(disruption.Reason), said)
	case s.deleted || s.pod.DeletionTimestamp != nil:
		fault.Message = "The job's pod was deleted"
	case job != nil && job.Reason == "OOMKilled":
		fault.Cause = result.CauseOutOfMemory
		fault.Message = "The kernel killed the whole container for memory"
		fault.Advice = "raise the job's memory limit, or have it use less"
		if most := s.pod.Spec.Containers[len(s.pod.Spec.Containers)-1].Resources.Limits.Memory(); most.Sign() > 0 {
			fault.Message += ", at its limit of " + bytesize.Format(most.Value())
		}
	case s.pod.Status.Phase == core.PodFailed && s.pod.Status.Reason != "":
		// The kubelet has refused the pod, for example, or its node has shut down.
		fault.Message = fmt.Sprintf("The job's pod failed (%s): %s", s.pod.Status.Reason, said)
	case job != nil:
		fault.Cause = result.CauseExecutor
		fault.Message = fmt.Sprintf("The job's container stopped, with exit code %d", job.ExitCode)
	case s.nodeIsLost():
		fault.Message = "The job's pod lost its node, which has stopped answering"
	default:
		return nil
	}
	if s.pod.Spec.NodeName != "" {
		fault.Evidence = []string{fmt.Sprintf("The pod %s was on the node %s", s.pod.Name, s.pod.Spec.NodeName)}
	}
	return fault
}

// describeDisruption says what happened to a pod, from the reason of its condition DisruptionTarget.
func describeDisruption(reason string) string {
	switch reason {
	case "PreemptionByScheduler":
		return "was preempted"
	case "DeletionByTaintManager", "DeletionByPodGC":
		return "lost its node"
	}
	return "was evicted"
}

// nodeIsLost reads the one change that is made to a pod when its node falls silent, minutes before it is evicted:
// the pod is no longer ready, though its containers are.
func (s sighting) nodeIsLost() bool {
	return len(s.pod.Spec.ReadinessGates) == 0 &&
		s.condition(core.PodReady).Status == core.ConditionFalse &&
		s.condition(core.ContainersReady).Status == core.ConditionTrue
}

// startFault returns why a container will not start, or nil while it may.
func startFault(c core.ContainerStatus, location string) *result.Fault {
	state := *cmp.Or(c.State.Waiting, &core.ContainerStateWaiting{})
	if ended := c.State.Terminated; ended != nil && (ended.Reason == "StartError" || ended.Reason == "ContainerCannotRun") {
		state.Reason = "RunContainerError"
		state.Message = ended.Message
	}
	said := runtimeWords(state.Message)
	switch state.Reason {
	case "ErrImagePull", "ImagePullBackOff", "RegistryUnavailable":
		return pullFault(c.Image, said, location)
	case "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		if strings.Contains(said, "timed out") || strings.Contains(said, "deadline exceeded") { // The kubelet tries again.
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

// runtimeWords strips what the layers above the container runtime have put before its own words.
func runtimeWords(message string) string {
	layers := []string{"desc = ", "ErrImagePull: ", "failed to resolve reference ", "unable to start container process: "}
	for _, layer := range layers {
		if i := strings.LastIndex(message, layer); i >= 0 {
			message = message[i+len(layer):]
		}
	}
	if _, rest, quotesImage := strings.Cut(message, `": `); quotesImage && strings.HasPrefix(message, `"`) {
		return rest
	}
	return message
}

// pullFault returns why an image cannot be pulled, or nil if the pull only waits in the kubelet's own queue.
func pullFault(image, said, location string) *result.Fault {
	const advice = "check its name; a private image needs 'credentials', or imagePullSecrets in the pod's template"
	fault := mistake(location, advice, "Cannot pull %s: %s", image, said)
	switch {
	case strings.Contains(said, "QPS exceeded"):
		return nil
	case strings.Contains(said, "no space left on device"):
		fault.Cause = result.CauseDiskFull
		fault.Advice = "give the nodes larger disks"
	case !sandbox.IsPullRefused(said):
		fault.Cause = result.CauseNetwork
		fault.Advice = "check the nodes' way to the registry"
	}
	return fault
}

// queued returns why the pod has no node yet, or "".
func (s sighting) queued() string {
	scheduled := s.condition(core.PodScheduled)
	switch {
	case scheduled.Status != core.ConditionFalse:
		return ""
	case scheduled.Reason == core.PodReasonSchedulingGated && len(s.pod.Spec.SchedulingGates) > 0:
		return "the job's pod is held by " + s.pod.Spec.SchedulingGates[0].Name
	default:
		message, _, _ := strings.Cut(scheduled.Message, " preemption: ")
		message, _, _ = strings.Cut(message, " no new claims to deallocate")
		return "the job's pod cannot be scheduled: " + strings.TrimRight(message, ". ")
	}
}

// lacksRight reports whether the cluster refuses the runner itself, and not merely a pod that breaks a policy.
func lacksRight(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot ") || apierrors.IsUnauthorized(err)
}

// refused turns an error of the API server into a fault with a cause. It returns nil for nil.
func refused(err error) error {
	switch {
	case err == nil:
		return nil
	case lacksRight(err):
		return &result.Fault{
			Cause:   result.CauseExecutor,
			Message: "The cluster refuses the runner: " + err.Error(),
			Advice:  "give it the role that docs/kubernetes.md lists",
		}
	case isAway(err):
		return &result.Fault{Cause: result.CauseExecutor, Message: "Cannot reach the cluster: " + err.Error()}
	}
	return mistake("", "", "The cluster refuses the job's pod: %v", err)
}
