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
	// OS is the machine's RUNNER_OS.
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

// place gives a job the image of its label. It returns the result of one that cannot run here.
func (p Placement) place(spec *job.Spec) (result.Job, bool) {
	fail := func(message, advice string) (result.Job, bool) {
		fault := &result.Fault{
			Cause:    result.CauseConfig,
			Message:  message,
			Advice:   advice,
			Location: spec.Job.RunsOn.Pos.String(),
		}
		return result.Job{Conclusion: result.Failure, Fault: fault, Refused: true}, true
	}
	for _, label := range spec.Leg.Labels {
		if target := p.Labels[strings.ToLower(label)]; target != "" {
			if target != OnHost {
				spec.Leg.Container = cmp.Or(spec.Leg.Container, strings.TrimPrefix(target, "docker://"))
			}
			return result.Job{}, false
		}
	}
	if p.Chosen {
		spec.Leg.Container = cmp.Or(spec.Leg.Container, strings.TrimPrefix(p.Image, "docker://"))
		return result.Job{}, false
	}
	for _, label := range spec.Leg.Labels {
		switch system := systemOf(label); {
		case system == "" || system == p.OS, system == sandbox.Linux && spec.Leg.Container != "":
		case p.SkipOtherOS:
			return result.Job{
				Conclusion: result.Skipped,
				Notices:    []string{fmt.Sprintf("Skipped: needs %s, and this machine runs %s", system, p.OS)},
			}, true
		default:
			return fail(fmt.Sprintf("The label '%s' asks for %s, and this machine runs %s", label, system, p.OS),
				fmt.Sprintf("pass --skip-other-os to skip such jobs, or -P %s=%s to run them here anyway", label, OnHost))
		}
	}
	return result.Job{}, false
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
