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
	"io/fs"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// abandonedAfter is how long an agent outlives its last connection. Ending then ends the
// container, so a job does not run on for a Baton that was killed.
const abandonedAfter = 2 * time.Minute

// Digest is what an agent is told of its token. It is of no use to whoever sees it in a command line.
func Digest(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

func unencryptedHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

type server struct {
	mu        sync.Mutex
	sandbox   sandbox.Sandbox
	processes map[int64]*process
	tunnels   map[string]chan net.Conn
	closing   sync.Once
}

// Serve answers those who know the token, until nobody has been connected for a while or the listener is closed.
func Serve(listener net.Listener, digest string) error {
	s := &server{processes: map[int64]*process{}, tunnels: map[string]chan net.Conn{}}
	routes := s.routes()
	alone := time.AfterFunc(abandonedAfter, func() { _ = listener.Close() })
	defer alone.Stop()
	routes.Handle(pathQuit, handle(func(context.Context, bool) (bool, error) {
		time.AfterFunc(100*time.Millisecond, func() { _ = listener.Close() }) // after the answer
		return true, s.close()
	}))
	var connections int
	httpServer := http.Server{
		Protocols:         unencryptedHTTP2(),
		ReadHeaderTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(Digest(r.Header.Get("Authorization"))), []byte(digest)) != 1 {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			if r.URL.Path != pathOpen && s.opened() == nil {
				_ = gob.NewEncoder(w).Encode(struct{ Err *remoteError }{pack(errors.New("The container was restarted while the job ran"))}) // it fits any reply
				return
			}
			routes.ServeHTTP(w, r)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			s.mu.Lock()
			defer s.mu.Unlock()
			connections += map[http.ConnState]int{http.StateNew: 1, http.StateClosed: -1}[state]
			if connections == 0 {
				alone.Reset(abandonedAfter)
			} else {
				alone.Stop()
			}
		},
	}
	err := httpServer.Serve(listener)
	if errors.Is(err, net.ErrClosed) {
		err = nil
	}
	return errors.Join(err, s.close(), httpServer.Close())
}

func (s *server) close() (err error) {
	if sandbox := s.opened(); sandbox != nil {
		s.closing.Do(func() {
			for _, p := range s.allProcesses() {
				p.release()
			}
			err = sandbox.Close()
		})
	}
	return err
}

func answer[Out any](w io.Writer, out Out, err error) {
	_ = gob.NewEncoder(w).Encode(reply[Out]{out, pack(err)}) // a client that has gone asks again
}

func handle[In, Out any](serve func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		err := gob.NewDecoder(r.Body).Decode(&in)
		if err == nil {
			out, err = serve(r.Context(), in)
		}
		answer(w, out, err)
	}
}

func (s *server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle(pathOpen, handle(s.open))
	mux.Handle(pathStart, handle(s.start))
	mux.Handle(pathPoll, handle(s.poll))
	mux.Handle(pathSignal, handle(s.signal))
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

// open returns the user id under which processes will run.
func (s *server) open(_ context.Context, in openRequest) (uid int, err error) {
	if in.Version != protocolVersion {
		return 0, fmt.Errorf("the agent speaks protocol %d and this Baton %d; build both from the same version", protocolVersion, in.Version)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sandbox == nil {
		sandbox, err := host.Here(in.Layout)
		if err != nil {
			return 0, err
		}
		s.sandbox = sandbox
	}
	return os.Getuid(), nil
}

func (s *server) opened() sandbox.Sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sandbox
}

func stat(_ context.Context, in fileRequest) (fileInfo, error) {
	info, err := map[bool]func(string) (fs.FileInfo, error){false: os.Stat, true: os.Lstat}[in.Link](in.Path)
	if err != nil {
		return fileInfo{}, err
	}
	return infoOf(info), nil
}

func list(_ context.Context, dir string) (infos []fileInfo, err error) {
	entries, err := os.ReadDir(dir)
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
