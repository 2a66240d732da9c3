package hookserver

import (
	"baton/internal/engine/result"
	"baton/internal/job"
	"baton/internal/sandbox"
	"baton/internal/sandbox/hookclient"
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"sync"
)

// conversation is the keeper's side of one command.
type conversation struct {
	request hookclient.Request
	conn    net.Conn
	// signals has those that the hook's process passes on, and a Kill when that process has gone.
	signals chan sandbox.Signal
	// interrupted ends with the first signal.
	interrupted context.Context
	// final is the last message, which end sends.
	final message

	mu      sync.Mutex
	encoder *gob.Encoder
}

// listen reads the request on a connection, and goes on reading signals from it.
func (k *Keeper) listen(conn net.Conn) *conversation {
	const signalBacklog = 8
	c := &conversation{
		conn:    conn,
		signals: make(chan sandbox.Signal, signalBacklog),
		encoder: gob.NewEncoder(conn),
		final:   message{Done: true},
	}
	decoder := json.NewDecoder(conn)
	err := decoder.Decode(&c.request) // A request that cannot be read has no command, and gets no signals.
	var interrupt context.CancelCauseFunc
	c.interrupted, interrupt = context.WithCancelCause(k.lifetime)
	go func() { // The goroutine ends with the connection.
		for err == nil {
			signal := sandbox.Kill // It stays Kill if the connection has ended.
			err = decoder.Decode(&signal)
			interrupt(&result.Fault{Cause: result.CauseCancelled, Message: "Cancelled"})
			select {
			case c.signals <- signal:
			default:
			}
		}
	}()
	k.current.Store(c)
	return c
}

func (c *conversation) say(m message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.encoder.Encode(m) // If the hook's process has gone, c.signals says so.
}

func (c *conversation) print(text string) { c.say(message{Stdout: []byte(text + "\n")}) }

// Annotation returns the workflow command that shows a text as an error or a warning.
func Annotation(level, text string) string {
	return "::" + level + "::" + strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A").Replace(text)
}

// outcome sets the exit code, and prints a failure once.
// A step's own failure needs no word, since GitHub's runner prints the exit code.
func (c *conversation) outcome(code int, err error) {
	c.final.Code = code
	if err == nil {
		return
	}
	fault := job.Classify(err)
	if code <= 0 {
		c.final.Code = failureCode
	}
	if fault.Cause == result.CauseCancelled {
		return
	}
	for _, line := range fault.Evidence {
		c.print("| " + line)
	}
	text := fmt.Sprintf("%s: %s; %s", fault.Cause, fault.Message, fault.Advice)
	c.print(Annotation("error", strings.TrimSuffix(text, "; ")))
}

func (c *conversation) end() {
	c.say(c.final)
	_ = c.conn.Close() // Nothing is left to send.
}

// stream implements a process's Stdout or Stderr.
type stream struct {
	to     *conversation
	stderr bool
}

func (s stream) Write(p []byte) (int, error) {
	if s.stderr {
		s.to.say(message{Stderr: p})
	} else {
		s.to.say(message{Stdout: p})
	}
	return len(p), nil
}

func (stream) Close() error { return nil }
