// Package agent is the part of Baton that runs inside a container, and the client that drives it.
//
// They speak HTTP/2 over whatever connection the executor can make, and every call is safe to
// repeat: a process starts once for its id, and its output is read by offset. A broken connection
// is therefore made again, and neither loses a line nor runs a step twice.
package agent

import (
	"baton/internal/sandbox"
	"errors"
	"io/fs"
	"syscall"
	"time"
)

// protocolVersion must be the same at both ends, which can be different builds.
const protocolVersion = 2

// The calls. Each is a POST with a gob in and a reply out, except the last two, which carry streams.
const (
	pathOpen    = "/open"
	pathStart   = "/start"
	pathPoll    = "/poll"
	pathSignal  = "/signal"
	pathWrite   = "/write"
	pathSizes   = "/sizes"
	pathStat    = "/stat"
	pathList    = "/list"
	pathRead    = "/read"
	pathEmpty   = "/empty"
	pathPrepare = "/prepare-shell"
	pathArch    = "/arch"
	pathQuit    = "/quit"
	pathUnpack  = "/unpack"
	pathAccept  = "/accept"
)

type openRequest struct {
	Version int
	Layout  sandbox.Layout
}

// command is the part of a sandbox.Command that is sent to the agent.
type command struct {
	ID                    int64
	Program, Dir, Service string
	Args, Env, Path       []string
	Files                 map[string][]byte
}

func (c command) local() sandbox.Command {
	return sandbox.Command{
		Program: c.Program,
		Args:    c.Args,
		Dir:     c.Dir,
		Env:     c.Env,
		Path:    c.Path,
		Service: c.Service,
		Files:   c.Files,
	}
}

// pollRequest asks for a process's events from the one numbered From on, and so acknowledges those before it.
type pollRequest struct{ ID, From int64 }

// event is the next thing that a process did.
type event struct {
	Stdout, Stderr []byte
	Exit           *sandbox.Exit
	// Drained ends the output.
	Drained bool
}

// size is how many bytes of output the event holds.
func (e event) size() int { return len(e.Stdout) + len(e.Stderr) }

type signalRequest struct {
	ID     int64
	Signal sandbox.Signal
}

type fileRequest struct {
	Path string
	// Link asks about a symbolic link itself.
	Link   bool
	Offset int64
}

// readSize is the most that one read returns. Less means the file's end.
const readSize = 1 << 20

// streamBuffer is the size of the buffer through which a connection is copied.
const streamBuffer = 128 << 10

// fileInfo implements fs.FileInfo.
type fileInfo struct {
	Base     string
	Length   int64
	Bits     fs.FileMode
	Modified time.Time
}

func infoOf(info fs.FileInfo) fileInfo {
	return fileInfo{Base: info.Name(), Length: info.Size(), Bits: info.Mode(), Modified: info.ModTime()}
}

func (f fileInfo) Name() string       { return f.Base }
func (f fileInfo) Size() int64        { return f.Length }
func (f fileInfo) Mode() fs.FileMode  { return f.Bits }
func (f fileInfo) ModTime() time.Time { return f.Modified }
func (f fileInfo) IsDir() bool        { return f.Bits.IsDir() }
func (fileInfo) Sys() any             { return nil }

// reply is the answer to every call.
type reply[Out any] struct {
	Out Out
	Err *remoteError
}

// knownErrors lists the errors that callers test for. A remoteError's Kind is a place in this list, counted from 1.
var knownErrors = [...]error{sandbox.ErrNotFound, fs.ErrNotExist, syscall.ENOSPC, syscall.EDQUOT, syscall.E2BIG}

// remoteError is an error as it is sent. It unwraps to the known error that the original wrapped, if there was one.
type remoteError struct {
	Message string
	Kind    int
}

func packError(err error) *remoteError {
	if err == nil {
		return nil
	}
	packed := &remoteError{Message: err.Error()}
	for i, known := range knownErrors {
		if errors.Is(err, known) {
			packed.Kind = i + 1
			break
		}
	}
	return packed
}

func (e *remoteError) Error() string { return e.Message }

func (e *remoteError) Unwrap() error {
	if e.Kind < 1 || e.Kind > len(knownErrors) {
		return nil
	}
	return knownErrors[e.Kind-1]
}
