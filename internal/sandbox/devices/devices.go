// Package devices allots a machine's accelerators to jobs, each to one job at a time.
package devices

import (
	"baton/internal/base/filelock"
	"baton/internal/engine/result"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Kind is a kind of accelerator.
type Kind string

// The kinds.
const (
	GPU Kind = "gpu"
	TPU Kind = "tpu"
)

// pollInterval is how often a waiting job looks again. Another Baton's release sends no signal.
const pollInterval = 50 * time.Millisecond

// Pool is a machine's devices. A lock file for each makes it exclusive among Baton processes too.
type Pool struct {
	dir      string
	declared map[Kind][]string
	// ready is called once devices are locked, before they are given out.
	ready func()
	// discovered lists the machine's GPUs. It asks nvidia-smi only once.
	discovered func() ([]string, error)
	// turn queues the jobs, so that small ones do not starve a large one.
	turn chan struct{}

	mu sync.Mutex
	// withheld holds the locks of the devices that no job may have any more.
	withheld map[Kind][]*os.File
}

// NewPool returns a pool that keeps its locks in dir. If no GPUs are declared, it looks for them when they are first needed.
func NewPool(dir string, declared map[Kind][]string, ready func()) *Pool {
	return &Pool{
		dir:        dir,
		declared:   declared,
		ready:      ready,
		turn:       make(chan struct{}, 1),
		withheld:   map[Kind][]*os.File{},
		discovered: sync.OnceValues(discoverIDs),
	}
}

func discoverIDs() ([]string, error) {
	cards, err := Discover(context.Background())
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, card := range cards {
		ids = append(ids, card.UUID)
	}
	return ids, nil
}

// Declares reports whether the machine's owner listed devices of a kind.
func (p *Pool) Declares(kind Kind) bool { return p.declared[kind] != nil }

// Allotment is one job's devices. The zero value has no devices, and no pool.
type Allotment struct {
	// IDs has an entry, perhaps empty, for each kind that was asked about.
	IDs   map[Kind][]string
	locks map[Kind][]*os.File
	pool  *Pool
}

// Allot waits until it can have all the devices at once. A count below 0 means every device of that kind.
// If there is a wait, waiting is called once with the reason.
func (p *Pool) Allot(ctx context.Context, counts map[Kind]int, waiting func(reason string)) (*Allotment, error) {
	needsDevices := slices.ContainsFunc(slices.Collect(maps.Values(counts)), func(count int) bool { return count != 0 })
	if !needsDevices {
		return p.try(counts)
	}

	announce := sync.OnceFunc(func() { waiting("Waiting for devices that other jobs hold") })
	select {
	case p.turn <- struct{}{}:
	default:
		// A short wait for the turn is not worth announcing.
		announcement := time.AfterFunc(pollInterval, announce)
		defer announcement.Stop()
		select {
		case p.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	defer func() { <-p.turn }()

	for {
		allotment, err := p.try(counts)
		if !errors.Is(err, filelock.ErrHeld) {
			p.ready()
			return allotment, err
		}
		announce()
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}

// try locks all the devices or none. It fails with filelock.ErrHeld if too few are free.
func (p *Pool) try(counts map[Kind]int) (*Allotment, error) {
	a := &Allotment{IDs: map[Kind][]string{}, locks: map[Kind][]*os.File{}, pool: p}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		if err := a.take(kind, counts[kind]); err != nil {
			a.Release()
			return nil, err
		}
	}
	return a, nil
}

// devices returns the ids of the machine's devices of a kind.
func (p *Pool) devices(kind Kind) ([]string, error) {
	if kind == GPU && !p.Declares(GPU) {
		return p.discovered()
	}
	return p.declared[kind], nil
}

// take adds count devices of a kind to the allotment.
func (a *Allotment) take(kind Kind, count int) error {
	a.IDs[kind] = []string{}
	if count == 0 {
		return nil
	}
	p := a.pool
	ids, err := p.devices(kind)
	if err != nil {
		return err
	}

	p.mu.Lock()
	usable := len(ids) - len(p.withheld[kind])
	p.mu.Unlock()
	if count < 0 {
		count = max(usable, 1)
	}
	if count > usable {
		name := strings.ToUpper(string(kind))
		return &result.Fault{
			Cause:   result.CauseConfig,
			Message: fmt.Sprintf("The job needs %d of this machine's %ss, of which %d can be used", count, name, usable),
			Advice:  fmt.Sprintf("ask for fewer, or declare the devices with --device %s=0,1", kind),
		}
	}

	if err := os.MkdirAll(p.dir, 0o777); err != nil {
		return err
	}
	for _, id := range ids {
		lock, err := filelock.Try(filepath.Join(p.dir, string(kind)+"-"+url.QueryEscape(id)))
		if errors.Is(err, filelock.ErrHeld) {
			continue
		}
		if err != nil {
			return err
		}
		a.IDs[kind] = append(a.IDs[kind], id)
		a.locks[kind] = append(a.locks[kind], lock)
		if len(a.IDs[kind]) == count {
			return nil
		}
	}
	return filelock.ErrHeld
}

// Names lists the devices as "kind:id".
func (a *Allotment) Names() []string {
	var names []string
	for _, kind := range slices.Sorted(maps.Keys(a.IDs)) {
		for _, id := range a.IDs[kind] {
			names = append(names, string(kind)+":"+id)
		}
	}
	return names
}

// Release gives the devices back.
func (a *Allotment) Release() {
	for _, locks := range a.locks {
		for _, lock := range locks {
			_ = lock.Close() // Nothing was written to the file.
		}
	}
}

// Withhold keeps the devices from every other job, for as long as this process lives.
func (a *Allotment) Withhold() {
	for kind, locks := range a.locks {
		a.pool.mu.Lock()
		a.pool.withheld[kind] = append(a.pool.withheld[kind], locks...)
		a.pool.mu.Unlock()
	}
}
