package daemon

import (
	"baton/internal/base/notify"
	"baton/internal/engine/plan"
	"baton/internal/protocol/restclient"
	"baton/internal/protocol/rpc"
	"baton/internal/sandbox/devices"
	"baton/internal/sandbox/host"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
)

const (
	// nameWait is how long a name that is in use may take to come free, as that of a runner that has just died does.
	nameWait = time.Minute
	// lastWords is how long a runner that is shutting down tries to tell the server.
	lastWords = 3 * time.Second
)

var errInterrupted = errors.New("there is news for the server")

// pause is the wait after some failures in a row. It stays well below a lease.
func pause(failures int) time.Duration {
	longest := min(25*time.Millisecond<<min(failures, 5), 500*time.Millisecond)
	return longest/2 + rand.N(longest/2)
}

// fatal returns the error for an answer that no waiting will change, or else nil.
func (d *Daemon) fatal(err error) error {
	if advice := restclient.Misconfigured(err); advice != "" {
		return fmt.Errorf("cannot reach the server at %s: %s; %s", d.config.Endpoint.URL, messageOf(err), advice)
	}
	switch connect.CodeOf(err) {
	case connect.CodeUnauthenticated, connect.CodePermissionDenied, connect.CodeInvalidArgument:
		return fmt.Errorf("the server refuses this runner: %s", messageOf(err))
	default:
		return nil
	}
}

func messageOf(err error) string {
	return strings.TrimPrefix(err.Error(), connect.CodeOf(err).String()+": ")
}

// serve registers and polls, again if a session ends. It returns the last session, or 0 if there is none to leave.
func (d *Daemon) serve(ctx context.Context) (session int64, err error) {
	offer := d.offer(ctx)
	for {
		registered, err := d.register(ctx, offer)
		if registered == nil {
			return 0, err
		}
		if d.cluster != nil { // Only now is the name known to be nobody else's.
			if err := d.cluster.Sweep(ctx, true); err != nil {
				d.config.Log.Error("deleting an earlier runner's pods failed", "error", err)
			}
		}
		labels := strings.Join(d.config.Labels, ",")
		d.config.Log.Info("ready for jobs", "name", d.config.Name, "labels", labels, "slots", d.config.Slots, "gpus", offer.Gpus,
			"processes", d.config.Settings.Processes.Job)
		err = d.poll(ctx, registered.Session, time.Duration(registered.LeaseMilliseconds)*time.Millisecond)
		if connect.CodeOf(err) != connect.CodeFailedPrecondition {
			return registered.Session, err
		}
		d.config.Log.Warn("the session is over, and so are its jobs: " +
			"the server was restored, or a copy of this runner has started")
		d.revoke(d.leases())
		// With the same key, two copies would take the session from each other for ever.
		if err := d.replaceKey(); err != nil {
			d.config.Log.Warn("the new key cannot be stored", "error", err)
		}
	}
}

func (d *Daemon) offer(ctx context.Context) *rpc.RegisterRequest {
	gpus := len(d.config.Settings.Devices[devices.GPU])
	tpus := len(d.config.Settings.Devices[devices.TPU])
	memory := d.readings().MemoryTotal
	if d.cluster != nil { // Only the cluster's scheduler knows what there is.
		const mostInANode = 16
		gpus = mostInANode * d.config.Slots
		tpus = mostInANode * d.config.Slots
		memory = 0
	} else if gpus == 0 {
		cards, err := devices.Discover(ctx)
		gpus = len(cards)
		if err != nil {
			d.config.Log.Warn("no GPUs are offered", "error", err)
		}
	}
	return &rpc.RegisterRequest{
		Name:      d.config.Name,
		Version:   d.config.Version,
		Os:        host.OS(),
		Labels:    d.config.Labels,
		Group:     d.config.Group,
		Slots:     int32(d.config.Slots),
		Ephemeral: d.config.Ephemeral,
		Memory:    memory,
		Gpus:      int32(gpus),
		Tpus:      int32(tpus),
		JobMemory: d.config.Settings.Limits.Memory,
		JobGpus:   int32(*cmp.Or(d.config.Settings.Limits.GPUs, new(0))),
	}
}

// register returns nothing if the runner was told to stop meanwhile.
func (d *Daemon) register(ctx context.Context, offer *rpc.RegisterRequest) (*rpc.RegisterResponse, error) {
	var takenSince time.Time
	lastError := ""
	for failures := 0; !d.unwanted(); failures++ {
		call, done := context.WithTimeout(ctx, 30*time.Second)
		registered, err := d.server.Register(call, offer)
		done()
		switch taken := connect.CodeOf(err) == connect.CodeAlreadyExists; {
		case err == nil:
			return registered, nil
		case d.fatal(err) != nil:
			return nil, d.fatal(err)
		case taken && takenSince.IsZero():
			takenSince = time.Now()
		case taken && time.Since(takenSince) > nameWait:
			return nil, errors.New(messageOf(err))
		}
		if lastError != err.Error() && ctx.Err() == nil {
			lastError = err.Error()
			d.config.Log.Warn("cannot register yet; trying on", "server", d.config.Endpoint.URL, "error", messageOf(err))
		}
		if !notify.Sleep(ctx, pause(failures)) {
			break
		}
	}
	return nil, nil
}

// poll renews the leases and takes jobs, until the runner is to stop or its session is over.
func (d *Daemon) poll(ctx context.Context, session int64, term time.Duration) error {
	for failures := 0; ctx.Err() == nil; {
		request := d.pollRequest(session)
		sent := time.Now()
		request.Hurry = request.Hurry || failures > 0
		answer, err := d.pollOnce(ctx, request, term/2)
		switch {
		case err == nil:
			if failures > 0 {
				d.config.Log.Info("the server is back")
			}
			failures = 0
			term = time.Duration(answer.LeaseMilliseconds) * time.Millisecond
			// The last sixth of a lease is for stopping its job.
			d.obey(answer, sent.Add(term-term/6))
			if request.Leaving && d.unwanted() {
				return nil
			}
		case connect.CodeOf(err) == connect.CodeFailedPrecondition:
			return err
		case d.fatal(err) != nil:
			return d.fatal(err)
		case errors.Is(err, errInterrupted):
		case d.unwanted():
			return nil
		default:
			failures++
			if failures == 1 && ctx.Err() == nil {
				d.config.Log.Warn("cannot reach the server; trying on", "error", messageOf(err))
			}
			d.config.Endpoint.Transport.CloseIdleConnections() // They may be as dead as this one.
			notify.Sleep(ctx, pause(failures))
		}
	}
	return nil
}

func (d *Daemon) pollRequest(session int64) *rpc.PollRequest {
	request := &rpc.PollRequest{Session: session, Readings: d.readings()}
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-d.changed: // This request has the news, so it must not be interrupted for it.
	default:
	}
	for id, l := range d.held {
		request.Held = append(request.Held, &rpc.Held{
			Lease:    id,
			Stopping: l.cancelled.Err() != nil,
			Killed:   l.ctx.Err() != nil,
		})
	}
	d.leaving = d.leaving || d.orphaned && len(d.held) == 0
	request.Unhealthy = strings.ToValidUTF8(cmp.Or(d.unhealthy, d.config.Health.diskProblem(request.Readings)), "?")
	request.Leaving = d.leaving
	request.Hurry = d.leaving && len(d.held) == 0 || d.fence.lapsed() > 0
	return request
}

func (d *Daemon) pollOnce(ctx context.Context, request *rpc.PollRequest, timeout time.Duration) (*rpc.PollResponse, error) {
	ctx, interrupt := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		if d.changed.Raised(ctx, timeout) {
			interrupt(errInterrupted)
		}
		interrupt(fmt.Errorf("no answer came in %v", timeout))
	}()
	answer, err := d.server.Poll(ctx, request)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	interrupt(nil)
	<-watched
	return answer, err
}

// obey ends the jobs that are no longer this runner's, before it lets the others go on.
func (d *Daemon) obey(answer *rpc.PollResponse, until time.Time) {
	var revoked []*lease
	for _, id := range answer.Revoked {
		if l := d.lease(id); l != nil {
			revoked = append(revoked, l)
		}
	}
	d.revoke(revoked)
	if err := d.fence.extend(until); err != nil {
		d.config.Log.Error("the watchdog cannot be restarted", "error", err)
	}
	for _, assignment := range answer.Assignments {
		d.accept(assignment)
	}
	for _, stop := range answer.Stops {
		if l := d.lease(stop.Lease); l != nil {
			l.cancel(plan.CancelFault(stop.Reason))
			if stop.AtOnce {
				l.kill(plan.CancelFault(stop.Reason))
			}
		}
	}
}
