package kube

import (
	"baton/internal/sandbox"
	"slices"
)

// logImages logs the digest of each of the pod's images. It is called at the job's end,
// because a job may begin before the kubelet has reported its container.
func (s *podSandbox) logImages() {
	seen := s.pod.look()
	if seen.pod == nil {
		return
	}
	logged := map[string]bool{}
	for _, c := range slices.Concat(seen.pod.Spec.InitContainers, seen.pod.Spec.Containers) {
		if id := seen.container(c.Name).ImageID; id != "" && !logged[c.Image] {
			logged[c.Image] = true
			sandbox.LogImage(s.request, c.Image, id)
		}
	}
}
