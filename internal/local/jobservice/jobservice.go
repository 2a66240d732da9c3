// Package jobservice runs the artifact and cache services for the jobs of a local run.
package jobservice

import (
	"baton/internal/job"
	"baton/internal/storage/artifact"
	"baton/internal/storage/blob"
	"baton/internal/storage/cache"
	"baton/internal/storage/database"
	"baton/internal/storage/jobtoken"
	"baton/internal/storage/toolkit"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Storage is the artifacts and caches under one folder.
type Storage struct {
	Artifacts artifact.Store
	Caches    cache.Store
}

// OpenStorage opens or creates the storage in home.
func OpenStorage(ctx context.Context, home string) (*Storage, error) {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}
	db, err := database.Open(ctx, filepath.Join(home, "baton.db"))
	blobs := blob.Disk(filepath.Join(home, "blobs"))
	return &Storage{artifact.Store{DB: db, Blobs: blobs}, cache.Store{DB: db, Blobs: blobs}}, err
}

// Close closes the database.
func (s *Storage) Close() error { return s.Artifacts.DB.Close() }

// Config is where the services keep their data, and how much.
type Config struct {
	Home       string
	Retention  time.Duration
	CacheQuota int64
	// StorageKey names a repository in the storage, since OWNER/NAME need not be unique.
	StorageKey func(serverURL, name string) string
}

// Services implements job.Services. It listens on loopback from the first JavaScript
// action on, and opens its storage with the first request.
type Services struct {
	Config
	authority *jobtoken.Authority
	// salt keeps this process's run and job keys apart from any other's.
	salt string
	// grants counts the tokens that have been given out.
	grants  atomic.Int64
	server  http.Server
	serving sync.WaitGroup
	listen  func() (string, error)

	mu      sync.Mutex
	storage *Storage
	routes  *http.ServeMux
}

// New returns services that have not started yet, and must be closed.
func New(config Config) *Services {
	s := &Services{Config: config, authority: jobtoken.New(), salt: rand.Text()}
	s.server = http.Server{Handler: s, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	s.listen = sync.OnceValues(func() (string, error) {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
		if err != nil {
			return "", fmt.Errorf("starting the artifact and cache services: %w", err)
		}
		s.serving.Go(func() { _ = s.server.Serve(listener) }) // it ends with Close
		return listener.Addr().String(), nil
	})
	return s
}

// Grant gives a job its token.
func (s *Services) Grant(spec *job.Spec) (job.Grant, error) {
	github := spec.Contexts.Get("github")
	access := cache.AccessOf(github, spec.CacheModes)
	// Each try of a job has a key of its own. Their common start lets a retry replace what an earlier try uploaded.
	lineage := fmt.Sprintf("%s-job-%d-", s.salt, spec.ID)
	holder := jobtoken.Job{
		Repository: strings.ToLower(s.StorageKey(github.At("server_url").String(), github.At("repository").String())),
		RunNumber:  int64(github.At("run_number").Number()),
		RunKey:     s.salt + "-" + github.At("run_id").String(),
		JobKey:     fmt.Sprint(lineage, s.grants.Add(1)),
		Lineage:    lineage,
		CacheReads: access.Reads,
		CacheWrite: access.Write,
	}
	address, err := s.listen()
	if err != nil {
		return job.Grant{}, err
	}
	token, err := s.authority.Issue(holder)
	return job.Grant{
		Address:   address,
		Token:     token,
		CacheMode: access.Mode,
		Revoke:    func() error { return s.revoke(holder.JobKey) },
	}, err
}

func (s *Services) revoke(jobKey string) error {
	s.authority.Revoke(jobKey)
	s.mu.Lock()
	storage := s.storage
	s.mu.Unlock()
	if storage == nil {
		return nil
	}
	return errors.Join(storage.Artifacts.Abandon(context.Background(), jobKey), storage.Caches.Abandon(context.Background(), jobKey))
}

func (s *Services) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	routes, err := s.open(context.WithoutCancel(r.Context()))
	if err != nil {
		toolkit.WriteError(w, err)
		return
	}
	routes.ServeHTTP(w, r)
}

func (s *Services) open(ctx context.Context) (*http.ServeMux, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.routes != nil {
		return s.routes, nil
	}
	storage, err := OpenStorage(ctx, s.Home)
	if err != nil {
		return nil, err
	}
	// The quota is applied when a repository saves, since each run may have its own.
	_, err = storage.Caches.Prune(ctx, "", time.Now().Add(-cache.DefaultIdle), 1<<62)
	if err = cmp.Or(err, storage.Artifacts.Sweep(ctx, time.Now())); err != nil {
		return nil, errors.Join(err, storage.Close())
	}
	s.storage = storage
	s.routes = http.NewServeMux()
	artifact.Service{Store: storage.Artifacts, Authority: s.authority, Retention: s.Retention}.Register(s.routes)
	cache.Service{Store: storage.Caches, Authority: s.authority, Quota: s.CacheQuota}.Register(s.routes)
	return s.routes, nil
}

// Close stops the services, once every job has ended.
func (s *Services) Close() error {
	err := s.server.Close()
	s.serving.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.storage != nil {
		err = errors.Join(err, s.storage.Close())
	}
	return err
}
