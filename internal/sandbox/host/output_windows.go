package host

import (
	"io"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

const (
	// pipeSize lets a process write on while its reader pauses.
	pipeSize = 1 << 20
	readSize = 64 << 10
	// longestPause bounds the pause between polls, which grows while there is no output.
	longestPause = 20 * time.Millisecond
)

var peekNamedPipe = windows.NewLazySystemDLL("kernel32.dll").NewProc("PeekNamedPipe")

// output is the reading end of one of a process's streams.
type output struct {
	pipe  windows.Handle
	to    io.WriteCloser
	ended bool
}

func newOutput(to io.WriteCloser) (_ *output, writingEnd *os.File, err error) {
	var reading, writing windows.Handle
	if err := windows.CreatePipe(&reading, &writing, nil, pipeSize); err != nil {
		return nil, nil, err
	}
	return &output{pipe: reading, to: to}, os.NewFile(uintptr(writing), "output"), nil
}

// waiting counts the bytes that can be read at once.
func (o *output) waiting() uint32 {
	if o.ended {
		return 0
	}
	var count uint32
	if ok, _, _ := peekNamedPipe.Call(uintptr(o.pipe), 0, 0, 0, uintptr(unsafe.Pointer(&count)), 0); ok == 0 {
		o.end()
	}
	return count
}

// pass passes on count bytes, by way of buffer.
func (o *output) pass(count uint32, buffer []byte) {
	for count > 0 && !o.ended {
		var n uint32
		if err := windows.ReadFile(o.pipe, buffer[:min(int(count), len(buffer))], &n, nil); err != nil {
			o.end()
			return
		}
		_, _ = o.to.Write(buffer[:n])
		count -= n
	}
}

func (o *output) end() {
	if !o.ended {
		o.ended = true
		_ = o.to.Close()
		_ = windows.CloseHandle(o.pipe)
	}
}

// relay passes on no part of stderr before what was written to stdout earlier, which may be an add-mask.
// It polls, since Windows cannot wait for one of two such pipes.
func relay(stdout, stderr *output, abandoned *atomic.Bool) {
	defer stderr.end()
	defer stdout.end()
	buffer := make([]byte, readSize)
	pause := time.Duration(0)
	for last := false; !last && (!stdout.ended || !stderr.ended); {
		time.Sleep(pause)
		last = abandoned.Load()
		later := stderr.waiting()
		earlier := stdout.waiting()
		stdout.pass(earlier, buffer)
		stderr.pass(later, buffer)
		pause = min(pause+time.Millisecond, longestPause)
		if earlier+later > 0 {
			pause = 0
		}
	}
}
