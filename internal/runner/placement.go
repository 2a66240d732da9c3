package runner

import (
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/sandbox"
	"cmp"
	"fmt"
	"strings"
	"unicode"
)

// OnHost is the value of a Placement's label that stands for this machine.
const OnHost = "-self-hosted"

// Placement decides which jobs this machine takes.
type Placement struct {
	// OS is the machine's RUNNER_OS. A Runner sets it.
	OS string
	// Labels maps a label, in lower case, to an image or to OnHost.
	Labels map[string]string
	// SkipOtherOS skips the jobs for another system, which would otherwise fail.
	SkipOtherOS bool
	// Chosen says that a server picked this machine for the job's labels, whatever they suggest.
	Chosen bool
	// Image, if set, is for the jobs that neither name a container nor have a label that Labels maps.
	Image string
}

// place gives a job the image of its label. If the job cannot run here, it returns the job's result and true.
func (p Placement) place(spec *job.Spec) (result.Job, bool) {
	for _, label := range spec.Leg.Labels {
		switch target := p.Labels[strings.ToLower(label)]; target {
		case "":
		case OnHost:
			return result.Job{}, false
		default:
			useImage(spec, target)
			return result.Job{}, false
		}
	}
	if p.Chosen {
		useImage(spec, p.Image)
		return result.Job{}, false
	}

	for _, label := range spec.Leg.Labels {
		system := systemOf(label)
		inLinuxContainer := system == sandbox.Linux && spec.Leg.Container != ""
		if system != "" && system != p.OS && !inLinuxContainer {
			return p.refuse(spec, label, system), true
		}
	}
	return result.Job{}, false
}

// useImage has a job run in an image, unless it names a container of its own.
func useImage(spec *job.Spec, image string) {
	spec.Leg.Container = cmp.Or(spec.Leg.Container, strings.TrimPrefix(image, "docker://"))
}

// refuse returns the result of a job whose label asks for another operating system.
func (p Placement) refuse(spec *job.Spec, label, system string) result.Job {
	if p.SkipOtherOS {
		notice := fmt.Sprintf("Skipped: needs %s, and this machine runs %s", system, p.OS)
		return result.Job{Conclusion: result.Skipped, Notices: []string{notice}}
	}
	fault := &result.Fault{
		Cause:    result.CauseConfig,
		Message:  fmt.Sprintf("The label '%s' asks for %s, and this machine runs %s", label, system, p.OS),
		Advice:   fmt.Sprintf("pass --skip-other-os to skip such jobs, or -P %s=%s to run them here anyway", label, OnHost),
		Location: spec.Job.RunsOn.Pos.String(),
	}
	return result.Job{Conclusion: result.Failure, Fault: fault, Refused: true}
}

// systemOf reads the operating system from the words of a label such as "linux.g5.4xlarge" or "windows-2022".
func systemOf(label string) string {
	for word := range strings.FieldsFuncSeq(strings.ToLower(label), func(r rune) bool { return !unicode.IsLetter(r) }) {
		switch word {
		case "linux", "ubuntu":
			return sandbox.Linux
		case "windows", "win":
			return sandbox.Windows
		case "macos", "mac", "osx", "darwin":
			return sandbox.MacOS
		}
	}
	return ""
}
