package host

import (
	"baton/internal/executor"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// family is the processes of one job, held in a Job Object that ends them when it closes.
type family struct{ job windows.Handle }

func newFamily(_, _ string) (*family, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return nil, errors.Join(err, windows.CloseHandle(job))
	}
	return &family{job}, nil
}

func (f *family) end() error {
	return errors.Join(windows.TerminateJobObject(f.job, 1), windows.CloseHandle(f.job))
}

type windowsProcess struct {
	*process
	handle *os.Process
}

func (s *sandbox) start(program string, command executor.Command, env []string) (executor.Process, error) {
	cmd := &exec.Cmd{
		Path: program, Args: append([]string{program}, command.Args...), Dir: command.Dir, Env: env,
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP},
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
	if err := s.family.spawn(cmd); err != nil {
		return nil, errors.Join(err, stdout.Close(), stderr.Close())
	}
	p := windowsProcess{newProcess(cmd.Process.Pid), cmd.Process}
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
		p.exited <- executor.Exit{Code: state.ExitCode(), Err: err}
	}()
	return p, nil
}

func (f *family) spawn(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.WithHandle(func(handle uintptr) {
		_ = windows.AssignProcessToJobObject(f.job, windows.Handle(handle)) // it may have exited already
	})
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
		_ = p.handle.Kill()
	} else {
		_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(p.pid))
	}
}

// Apart keeps one of Baton's own helpers from the console's Ctrl-C.
func Apart() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}
