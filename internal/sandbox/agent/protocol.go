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

// command is the part of an sandbox.Command that travels.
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

// pollRequest asks for a process's events from one on, and so acknowledges those before it.
type pollRequest struct{ ID, From int64 }

// event is the next thing that a process did.
type event struct {
	Stdout, Stderr []byte
	Exit           *sandbox.Exit
	// Drained ends the output.
	Drained bool
}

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

// fileInfo implements fs.FileInfo.
type fileInfo struct {
	Base     string
	Length   int64
	Bits     fs.FileMode
	Modified time.Time
}

func infoOf(info fs.FileInfo) fileInfo {
	return fileInfo{info.Name(), info.Size(), info.Mode(), info.ModTime()}
}

func (f fileInfo) Name() string       { return f.Base }
func (f fileInfo) Size() int64        { return f.Length }
func (f fileInfo) Mode() fs.FileMode  { return f.Bits }
func (f fileInfo) ModTime() time.Time { return f.Modified }
func (f fileInfo) IsDir() bool        { return f.Bits.IsDir() }
func (fileInfo) Sys() any             { return nil }

type reply[Out any] struct {
	Out Out
	Err *remoteError
}

// travelling lists the errors that callers test for. An error's Kind is its place here, from 1.
var travelling = [...]error{sandbox.ErrNotFound, fs.ErrNotExist, syscall.ENOSPC, syscall.EDQUOT, syscall.E2BIG}

type remoteError struct {
	Message string
	Kind    int
}

func pack(err error) *remoteError {
	if err == nil {
		return nil
	}
	packed := &remoteError{Message: err.Error()}
	for i, known := range travelling {
		if packed.Kind == 0 && errors.Is(err, known) {
			packed.Kind = i + 1
		}
	}
	return packed
}

func (e *remoteError) Error() string { return e.Message }

func (e *remoteError) Unwrap() error {
	if e.Kind < 1 || e.Kind > len(travelling) {
		return nil
	}
	return travelling[e.Kind-1]
}
