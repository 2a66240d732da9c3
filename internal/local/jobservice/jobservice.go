// Package jobservice runs the artifact and cache services for the jobs of a local run.
package jobservice

import (
	"baton/internal/job"
	"baton/internal/storage/artifact"
	"baton/internal/storage/cache"
	"baton/internal/storage/jobtoken"
	"baton/internal/storage/toolkit"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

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
	config    Config
	authority *jobtoken.Authority
	// salt keeps this process's run and job keys apart from any other's.
	salt string
	// grants counts the tokens that have been given out.
	grants  atomic.Int64
	server  http.Server
	serving sync.WaitGroup
	// listen starts the server, once, and returns its address.
	listen func() (string, error)

	// The mutex guards storage and routes, which are nil until the first request.
	mu      sync.Mutex
	storage *Storage
	routes  *http.ServeMux
}

// New returns services that have not started yet, and must be closed.
func New(config Config) *Services {
	s := &Services{config: config, authority: jobtoken.New(), salt: rand.Text()}
	s.server = http.Server{Handler: s, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	s.listen = sync.OnceValues(func() (string, error) {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
		if err != nil {
			return "", fmt.Errorf("starting the artifact and cache services: %w", err)
		}
		s.serving.Go(func() { _ = s.server.Serve(listener) }) // It ends with Close.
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
	repository := s.config.StorageKey(github.At("server_url").String(), github.At("repository").String())
	holder := jobtoken.Job{
		Repository: strings.ToLower(repository),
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
	if err != nil {
		return job.Grant{}, err
	}
	return job.Grant{
		Address:   address,
		Token:     token,
		CacheMode: access.Mode,
		Revoke:    func() error { return s.revoke(holder.JobKey) },
	}, nil
}

// revoke ends a token, and removes the uploads that its job has left unfinished.
func (s *Services) revoke(jobKey string) error {
	s.authority.Revoke(jobKey)
	s.mu.Lock()
	storage := s.storage
	s.mu.Unlock()
	if storage == nil {
		return nil
	}
	ctx := context.Background()
	return errors.Join(storage.Artifacts.Abandon(ctx, jobKey), storage.Caches.Abandon(ctx, jobKey))
}

func (s *Services) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	routes, err := s.open(context.WithoutCancel(r.Context()))
	if err != nil {
		toolkit.WriteError(w, err)
		return
	}
	routes.ServeHTTP(w, r)
}

// open returns the routes, and opens the storage if this is the first request.
func (s *Services) open(ctx context.Context) (*http.ServeMux, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.routes != nil {
		return s.routes, nil
	}
	storage, err := OpenStorage(ctx, s.config.Home)
	if err != nil {
		return nil, err
	}
	if err := storage.removeExpired(ctx); err != nil {
		return nil, errors.Join(err, storage.Close())
	}

	s.storage = storage
	s.routes = http.NewServeMux()
	artifact.Service{Store: storage.Artifacts, Authority: s.authority, Retention: s.config.Retention}.Register(s.routes)
	cache.Service{Store: storage.Caches, Authority: s.authority, Quota: s.config.CacheQuota}.Register(s.routes)
	return s.routes, nil
}

// Uploaded returns the artifacts that this run's jobs have uploaded for a repository.
// It opens no storage for a run that has used none.
func (s *Services) Uploaded(ctx context.Context, storageKey string) ([]artifact.Artifact, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.storage == nil {
		return nil, nil
	}
	all, err := s.storage.Artifacts.List(ctx, storageKey)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(a artifact.Artifact) bool { return !strings.HasPrefix(a.RunKey(), s.salt) }), nil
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
