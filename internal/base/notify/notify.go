// Package notify wakes those who wait for something in the database to change. A signal carries
// no data, and whoever waits also looks again after a while, so a lost one only costs time.
package notify

import (
	"slices"
	"sync"
)

// Hub passes signals on by key. The zero value is ready.
type Hub[K comparable] struct {
	mu       sync.Mutex
	watchers map[K][]Signal
}

// Signal holds at most one wake-up. Make it with NewSignal.
type Signal chan struct{}

// NewSignal returns a signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise wakes whoever waits for the signal, now or next. It never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Watch returns a signal that Wake raises for the key, until stop is called.
// Call it before reading the state that is waited for, so that no change is missed.
func (h *Hub[K]) Watch(key K) (signal Signal, stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watchers == nil {
		h.watchers = map[K][]Signal{}
	}
	signal = NewSignal()
	h.watchers[key] = append(h.watchers[key], signal)
	return signal, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.watchers[key] = slices.DeleteFunc(h.watchers[key], func(other Signal) bool { return other == signal })
		if len(h.watchers[key]) == 0 {
			delete(h.watchers, key)
		}
	}
}

// Wake raises the signal of everyone who watches the key.
func (h *Hub[K]) Wake(key K) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, signal := range h.watchers[key] {
		signal.Raise()
	}
}
