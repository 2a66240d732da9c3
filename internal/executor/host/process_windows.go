package host

import (
	"baton/internal/executor"
	"baton/internal/filetree"
	"baton/internal/result"
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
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
func (s *sandbox) start(program string, command executor.Command, env []string) (executor.Process, error) {
	cmd := &exec.Cmd{
		Path: program, Args: append([]string{program}, command.Args...), Dir: command.Dir, Env: env,
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_SUSPENDED},
	}
	if strings.EqualFold(filepath.Base(program), "cmd.exe") { // it does not follow the usual quoting
		cmd.SysProcAttr.CmdLine = syscall.EscapeArg(program) + " " + strings.Join(command.Args, " ")
	}
	stdout, stdoutEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdoutEnd.Close()
	stderr, stderrEnd, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	defer stderrEnd.Close()
	cmd.Stdout, cmd.Stderr = stdoutEnd, stderrEnd
	refusals := s.family.countRefusals()
	job, err := s.family.spawn(cmd)
	if err != nil {
		return nil, errors.Join(err, stdout.Close(), stderr.Close())
	}
	p := windowsProcess{newProcess(cmd.Process.Pid), s.family, job}
	s.readers.Go(func() {
		var oneAtATime sync.Mutex
		var streams sync.WaitGroup
		streams.Go(func() { relay(stdout, command.Stdout, &oneAtATime) })
		relay(stderr, command.Stderr, &oneAtATime)
		streams.Wait()
		close(p.drained)
	})
	go func() { // its owner waits on Exited
		state, err := cmd.Process.Wait()
		p.exited <- executor.Exit{Code: state.ExitCode(), Err: err, Usage: s.usageOf(job), MemoryRefused: s.family.countRefusals() > refusals}
	}()
	return p, nil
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
func (s *sandbox) usageOf(job jobObject) result.Usage {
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

func relay(from *os.File, to io.WriteCloser, turn *sync.Mutex) {
	defer from.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		turn.Lock()
		_, _ = to.Write(buffer[:n])
		if err != nil {
			_ = to.Close()
		}
		turn.Unlock()
		if err != nil {
			return
		}
	}
}

// Signal sends Ctrl-Break, the only console event that can be aimed at one group.
func (p windowsProcess) Signal(signal executor.Signal) {
	if signal == executor.Kill {
		p.family.whileOpen(func() { _ = windows.TerminateJobObject(windows.Handle(p.job), killedCode) }) // they may have ended
	} else {
		_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(p.pid))
	}
}

// Apart keeps one of Baton's own helpers from the console's Ctrl-C.
func Apart() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}
