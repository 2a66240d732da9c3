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

// killedCode is the exit code that a killed process has on other systems.
const killedCode = 137

// resumeProcess is the one way to start a suspended process whose thread's handle os/exec has closed.
var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// windowsProcess adds signals to a process.
type windowsProcess struct {
	*process
	family *family
	// job holds the process and its descendants.
	job jobObject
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
	before := s.family.countRefusals()
	job, err := s.family.spawn(cmd)
	if err != nil {
		return nil, errors.Join(err, windows.CloseHandle(stdout.pipe), windows.CloseHandle(stderr.pipe))
	}
	p := windowsProcess{process: newProcess(cmd.Process.Pid), family: s.family, job: job}
	s.readers.Go(func() {
		relay(stdout, stderr, &s.abandoned)
		close(p.drained)
	})
	go func() { // The process's owner waits for this goroutine, on Exited.
		state, err := cmd.Process.Wait()
		refused := s.family.countRefusals()
		exit := sandbox.Exit{
			Code:          state.ExitCode(),
			Err:           err,
			Usage:         s.usageOf(job),
			MemoryRefused: refused.memory > before.memory,
		}
		if refused.processes > before.processes {
			exit.ProcessLimit = s.family.processes
			p.Signal(sandbox.Kill) // The step's children may still be multiplying.
		}
		p.exited <- exit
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

// spawn starts a command whose process is created suspended, and lets it run once it is in the job's Job Object.
func (f *family) spawn(cmd *exec.Cmd) (jobObject, error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	var job jobObject
	var admitErr error
	err := cmd.Process.WithHandle(func(handle uintptr) { job, admitErr = f.admitAndResume(handle) })
	if err == nil {
		err = admitErr
	}
	if err != nil {
		return 0, errors.Join(err, cmd.Process.Kill(), cmd.Process.Release())
	}
	return job, nil
}

func (f *family) admitAndResume(process uintptr) (jobObject, error) {
	job, err := f.admit(windows.Handle(process))
	if err != nil {
		return 0, err
	}
	if status, _, _ := resumeProcess.Call(process); status != 0 {
		return 0, windows.NTStatus(status)
	}
	return job, nil
}

// usageOf counts memory as the limit does: what was committed, whether or not it was touched.
func (s *hostSandbox) usageOf(job jobObject) result.Usage {
	usage := result.Usage{MemoryLimit: s.family.memory, FreeDisk: -1}
	s.family.whileOpen(func() {
		spent := job.accounting()
		usage.CPUSeconds = float64(spent.user+spent.kernel) / ticksPerSecond
		usage.PeakMemory = job.peakMemory()
	})
	if free, err := filetree.FreeSpace(s.layout.Temp); err == nil {
		usage.FreeDisk = free
	}
	return usage
}

// Signal ends the processes for Kill, and otherwise sends Ctrl-Break, the only console event that can be aimed at one group.
func (p windowsProcess) Signal(signal sandbox.Signal) {
	if signal == sandbox.Kill {
		p.family.whileOpen(func() {
			_ = windows.TerminateJobObject(windows.Handle(p.job), killedCode) // The processes may have ended.
		})
	} else {
		_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(p.pid))
	}
}

// Apart keeps one of Baton's own helpers from the console's Ctrl-C.
func Apart() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}
