package kube

import (
	"baton/internal/sandbox"
	"slices"
)

// logImages waits for the job's end, because a job may begin before the kubelet has reported its container.
func (s *podSandbox) logImages() {
	seen := s.pod.look()
	if seen.Pod == nil {
		return
	}
	logged := map[string]bool{}
	for _, c := range slices.Concat(seen.Spec.InitContainers, seen.Spec.Containers) {
		if id := seen.container(c.Name).ImageID; id != "" && !logged[c.Image] {
			logged[c.Image] = true
			sandbox.LogImage(s.request, c.Image, id)
		}
	}
}
