//go:build unix

package cluster

import (
	"baton/internal/testenv"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// Daemon decorates a command that runs beside the test, and keeps its output.
type Daemon struct {
	*exec.Cmd
	cluster *Cluster
	log     string
	ended   chan struct{}
}

// Start runs a command until the test ends. If the test fails, it shows the end of the command's output.
func (c *Cluster) Start(name string, env []string, args ...string) *Daemon {
	c.Helper()
	return c.startCommand(name, env, c.Command(args...))
}

func (c *Cluster) startCommand(name string, env []string, cmd *exec.Cmd) *Daemon {
	c.Helper()
	file, err := os.CreateTemp(c.Root, name+"-*.log")
	if err != nil {
		c.Fatal(err)
	}
	defer file.Close()
	d := &Daemon{Cmd: cmd, cluster: c, log: file.Name(), ended: make(chan struct{})}
	d.Env = append(d.Env, env...)
	d.Stdout = file
	d.Stderr = file
	if err := d.Start(); err != nil {
		c.Fatal(err)
	}
	go func() {
		defer close(d.ended)
		_ = d.Wait() // Exit reports how it ended.
	}()
	c.Cleanup(func() {
		d.Signal(syscall.SIGCONT)
		d.Signal(syscall.SIGQUIT)
		d.Exit()
		output := d.Output()
		if strings.Contains(output, "DATA RACE") || strings.Contains(output, "\ngoroutine ") {
			c.Errorf("%s crashed:\n%s", name, output)
		} else if c.Failed() {
			c.Logf("%s said:\n%s", name, output[max(len(output)-3000, 0):])
		}
	})
	return d
}

// Output returns all that the process has printed.
func (d *Daemon) Output() string {
	text, _ := os.ReadFile(d.log)
	return string(text)
}

// Await waits until the output of the process matches a pattern, and returns the first match with its groups.
func (d *Daemon) Await(pattern string) (match []string) {
	d.cluster.Helper()
	compiled := regexp.MustCompile(pattern)
	d.cluster.Until("the output has "+pattern, func() bool {
		ended := d.Ended()
		match = compiled.FindStringSubmatch(d.Output())
		if match == nil && ended {
			d.cluster.Fatalf("%s ended without saying %s", d, pattern)
		}
		return match != nil
	})
	return match
}

// Written returns the bytes that the process has written to files and to sockets. It needs Linux.
func (d *Daemon) Written() int64 {
	d.cluster.Helper()
	counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", d.Process.Pid))
	if err != nil {
		testenv.Absent(d.cluster, "cannot count what a process writes: "+err.Error())
	}
	var read, written int64
	if _, err := fmt.Sscanf(string(counters), "rchar: %d\nwchar: %d", &read, &written); err != nil {
		d.cluster.Fatal(err)
	}
	return written
}

// Signal sends a signal. It does nothing if the process has ended.
func (d *Daemon) Signal(signal syscall.Signal) { _ = d.Process.Signal(signal) }

// Ended reports whether the process has ended.
func (d *Daemon) Ended() bool {
	select {
	case <-d.ended:
		return true
	default:
		return false
	}
}

// Exit waits for the process to end, and returns its exit code.
func (d *Daemon) Exit() int {
	d.cluster.Helper()
	select {
	case <-d.ended:
	case <-time.After(patience()):
		d.cluster.Errorf("%s did not end", d)
		d.Kill()
	}
	return d.ProcessState.ExitCode()
}

// Stop sends SIGTERM, waits for the process to end, and returns its exit code.
func (d *Daemon) Stop() int {
	d.cluster.Helper()
	d.Signal(syscall.SIGTERM)
	return d.Exit()
}

// Kill does what kill -9 does, and waits for the process to end.
func (d *Daemon) Kill() {
	d.Signal(syscall.SIGKILL)
	<-d.ended
}
