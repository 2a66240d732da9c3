package agent

import (
	"baton/internal/base/filetree"
	"baton/internal/sandbox"
	"baton/internal/sandbox/host"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// abandonedAfter is how long an agent outlives its last connection. Ending then ends the
// container, so a job does not run on for a Baton that was killed.
const abandonedAfter = 2 * time.Minute

// Digest returns what an agent is told of its token. The digest is of no use to whoever sees it in a command line.
func Digest(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

func unencryptedHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

// server is the agent's end of the protocol.
type server struct {
	// digest is that of the token which every request must carry.
	digest string
	mux    *http.ServeMux
	// stop closes the listener, which ends Serve.
	stop func()
	// abandoned calls stop. It runs only while nobody is connected.
	abandoned *time.Timer
	closing   sync.Once

	mu sync.Mutex
	// sandbox is nil until the client has called pathOpen.
	sandbox   sandbox.Sandbox
	processes map[int64]*process
	// tunnels holds, by address, the connections that wait for the client to accept them.
	tunnels     map[string]chan net.Conn
	connections int
}

// Serve answers the clients that know the token, until nobody has been connected for a while or the listener is closed.
func Serve(listener net.Listener, digest string) error {
	s := &server{
		digest:    digest,
		stop:      func() { _ = listener.Close() },
		processes: map[int64]*process{},
		tunnels:   map[string]chan net.Conn{},
	}
	s.mux = s.routes()
	s.abandoned = time.AfterFunc(abandonedAfter, s.stop)
	defer s.abandoned.Stop()

	httpServer := http.Server{
		Protocols:         unencryptedHTTP2(),
		ReadHeaderTimeout: time.Minute,
		Handler:           s,
		ConnState:         s.countConnections,
	}
	err := httpServer.Serve(listener)
	if errors.Is(err, net.ErrClosed) {
		err = nil
	}
	return errors.Join(err, s.close(), httpServer.Close())
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	presented := Digest(r.Header.Get("Authorization"))
	if subtle.ConstantTimeCompare([]byte(presented), []byte(s.digest)) != 1 {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	if r.URL.Path != pathOpen && s.opened() == nil {
		// A struct with only this field decodes as a reply of any type.
		failure := struct{ Err *remoteError }{packError(errors.New("The container was restarted while the job ran"))}
		_ = gob.NewEncoder(w).Encode(failure)
		return
	}
	s.mux.ServeHTTP(w, r)
}

func (s *server) countConnections(_ net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch state {
	case http.StateNew:
		s.connections++
	case http.StateClosed:
		s.connections--
	default:
	}
	if s.connections == 0 {
		s.abandoned.Reset(abandonedAfter)
	} else {
		s.abandoned.Stop()
	}
}

// quit ends the container's processes, and then the agent.
func (s *server) quit(context.Context, bool) (bool, error) {
	const timeToAnswer = 100 * time.Millisecond
	time.AfterFunc(timeToAnswer, s.stop)
	return true, s.close()
}

// close ends the sandbox's processes, the first time that it is called after the sandbox was opened.
func (s *server) close() error {
	box := s.opened()
	if box == nil {
		return nil
	}
	var err error
	s.closing.Do(func() {
		for _, p := range s.allProcesses() {
			p.release()
		}
		err = box.Close()
	})
	return err
}

func answer[Out any](w io.Writer, out Out, err error) {
	_ = gob.NewEncoder(w).Encode(reply[Out]{Out: out, Err: packError(err)}) // A client that misses the reply asks again.
}

// handle makes a handler of a function from a request's value to its reply's.
func handle[In, Out any](serve func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := gob.NewDecoder(r.Body).Decode(&in); err != nil {
			var none Out
			answer(w, none, err)
			return
		}
		out, err := serve(r.Context(), in)
		answer(w, out, err)
	}
}

func (s *server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle(pathOpen, handle(s.open))
	mux.Handle(pathStart, handle(s.start))
	mux.Handle(pathPoll, handle(s.poll))
	mux.Handle(pathSignal, handle(s.signal))
	mux.Handle(pathQuit, handle(s.quit))
	mux.Handle(pathPrepare, handle(s.prepareShell))
	mux.Handle(pathStat, handle(stat))
	mux.Handle(pathList, handle(list))
	mux.Handle(pathRead, handle(read))
	mux.Handle(pathWrite, handle(func(_ context.Context, files map[string][]byte) (bool, error) {
		return true, s.opened().WriteFiles(files)
	}))
	mux.Handle(pathSizes, handle(func(_ context.Context, paths []string) ([]int64, error) {
		return s.opened().Sizes(paths...)
	}))
	mux.Handle(pathEmpty, handle(func(_ context.Context, dir string) (bool, error) { return true, s.opened().Empty(dir) }))
	mux.Handle(pathArch, handle(func(context.Context, bool) (string, error) { return host.Arch(), nil }))
	mux.HandleFunc(pathUnpack, func(w http.ResponseWriter, r *http.Request) {
		answer(w, true, filetree.Unpack(r.Body, r.URL.Query().Get("dir")))
	})
	mux.HandleFunc(pathAccept, s.accept)
	return mux
}

// open makes the sandbox, and returns the user id under which processes will run.
func (s *server) open(_ context.Context, in openRequest) (uid int, err error) {
	if in.Version != protocolVersion {
		const mismatch = "the agent speaks protocol %d and this Baton %d; build both from the same version"
		return 0, fmt.Errorf(mismatch, protocolVersion, in.Version)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sandbox == nil {
		box, err := host.Here(in.Layout)
		if err != nil {
			return 0, err
		}
		s.sandbox = box
	}
	return os.Getuid(), nil
}

func (s *server) opened() sandbox.Sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sandbox
}

func stat(_ context.Context, in fileRequest) (fileInfo, error) {
	statFile := os.Stat
	if in.Link {
		statFile = os.Lstat
	}
	info, err := statFile(in.Path)
	if err != nil {
		return fileInfo{}, err
	}
	return infoOf(info), nil
}

// list returns the entries of a folder. As with os.ReadDir, the entries that were read come with an error.
func list(_ context.Context, dir string) ([]fileInfo, error) {
	entries, err := os.ReadDir(dir)
	var infos []fileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, infoOf(info))
		}
	}
	return infos, err
}

func read(_ context.Context, in fileRequest) ([]byte, error) {
	file, err := os.Open(in.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, in.Offset, readSize))
}
