package host

import (
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"baton/internal/sandbox"
	"cmp"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"
)

// killedCode is what a killed process has on other systems.
const killedCode = 137

// resumeProcess is the one way to start a suspended process whose thread's handle os/exec has closed.
var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

type windowsProcess struct {
	*process
	family *family
	job    jobObject
}

// start holds the process until it is in the job's Job Object, so that nothing that it starts can slip out.
func (s *hostSandbox) start(program string, command sandbox.Command, env []string) (sandbox.Process, error) {
	cmd := &exec.Cmd{
		Path:        program,
		Args:        append([]string{program}, command.Args...),
		Dir:         command.Dir,
		Env:         env,
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_SUSPENDED},
	}
	KeepQuotes(cmd)
	stdout, stdoutEnd, err := newOutput(command.Stdout)
	if err != nil {
		return nil, err
	}
	defer stdoutEnd.Close()
	stderr, stderrEnd, err := newOutput(command.Stderr)
	if err != nil {
		return nil, errors.Join(err, windows.CloseHandle(stdout.pipe))
	}
	defer stderrEnd.Close()
	cmd.Stdout = stdoutEnd
	cmd.Stderr = stderrEnd
	refusals := s.family.countRefusals()
	job, err := s.family.spawn(cmd)
	if err != nil {
		return nil, errors.Join(err, windows.CloseHandle(stdout.pipe), windows.CloseHandle(stderr.pipe))
	}
	p := windowsProcess{newProcess(cmd.Process.Pid), s.family, job}
	s.readers.Go(func() {
		relay(stdout, stderr, &s.abandoned)
		close(p.drained)
	})
	go func() { // its owner waits on Exited
		state, err := cmd.Process.Wait()
		p.exited <- sandbox.Exit{
			Code:          state.ExitCode(),
			Err:           err,
			Usage:         s.usageOf(job),
			MemoryRefused: s.family.countRefusals() > refusals,
		}
	}()
	return p, nil
}

// KeepQuotes gives cmd.exe its arguments as they are, since it does not follow the usual quoting.
func KeepQuotes(cmd *exec.Cmd) {
	if strings.EqualFold(filepath.Base(cmd.Path), "cmd.exe") {
		cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
		cmd.SysProcAttr.CmdLine = syscall.EscapeArg(cmd.Path) + " " + strings.Join(cmd.Args[1:], " ")
	}
}

func (f *family) spawn(cmd *exec.Cmd) (job jobObject, err error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	handleErr := cmd.Process.WithHandle(func(handle uintptr) {
		if job, err = f.admit(windows.Handle(handle)); err != nil {
			return
		} else if status, _, _ := resumeProcess.Call(handle); status != 0 {
			err = windows.NTStatus(status)
		}
	})
	if err = cmp.Or(handleErr, err); err != nil {
		return 0, errors.Join(err, cmd.Process.Kill(), cmd.Process.Release())
	}
	return job, nil
}

// usageOf counts memory as the limit does: what was committed, whether or not it was touched.
func (s *hostSandbox) usageOf(job jobObject) result.Usage {
	usage := result.Usage{MemoryLimit: s.family.memory, FreeDisk: -1}
	s.family.whileOpen(func() {
		spent := readOf[accounting](job, windows.JobObjectBasicAccountingInformation)
		usage.CPUSeconds = float64(spent.user+spent.kernel) / 1e7
		usage.PeakMemory = int64(readOf[windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION](job, windows.JobObjectExtendedLimitInformation).PeakJobMemoryUsed)
	})
	if free, err := filetree.FreeSpace(s.layout.Temp); err == nil {
		usage.FreeDisk = free
	}
	return usage
}

// Signal sends Ctrl-Break, the only console event that can be aimed at one group.
func (p windowsProcess) Signal(signal sandbox.Signal) {
	if signal == sandbox.Kill {
		p.family.whileOpen(func() {
			_ = windows.TerminateJobObject(windows.Handle(p.job), killedCode)
		}) // they may have ended
	} else {
		_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(p.pid))
	}
}

// Apart keeps one of Baton's own helpers from the console's Ctrl-C.
func Apart() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}
