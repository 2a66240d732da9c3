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
func (r *Runner) fatal(err error) error {
	if advice := restclient.Misconfigured(err); advice != "" {
		return fmt.Errorf("cannot reach the server at %s: %s; %s", r.Endpoint.URL, messageOf(err), advice)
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

// serve returns the last session, or 0 if there is none to leave.
func (r *Runner) serve(ctx context.Context) (session int64, err error) {
	offer := r.offer(ctx)
	for {
		registered, err := r.register(ctx, offer)
		if registered == nil {
			return 0, err
		}
		if r.cluster != nil { // only now is the name known to be nobody else's
			if err := r.cluster.Sweep(ctx, true); err != nil {
				r.Log.Error("deleting an earlier runner's pods failed", "error", err)
			}
		}
		r.Log.Info("ready for jobs", "name", r.Name, "labels", strings.Join(r.Labels, ","), "slots", r.Slots, "gpus", offer.Gpus)
		err = r.poll(ctx, registered.Session, time.Duration(registered.LeaseMilliseconds)*time.Millisecond)
		if connect.CodeOf(err) != connect.CodeFailedPrecondition {
			return registered.Session, err
		}
		r.Log.Warn("the session is over, and so are its jobs: the server was restored, or a copy of this runner has started")
		r.revoke(r.leases())
		// With the same key, two copies would take the session from each other for ever.
		if err := r.identify(true); err != nil {
			r.Log.Warn("the new key cannot be stored", "error", err)
		}
	}
}

func (r *Runner) offer(ctx context.Context) *rpc.RegisterRequest {
	gpus := len(r.Devices[devices.GPU])
	tpus := len(r.Devices[devices.TPU])
	memory := r.readings().MemoryTotal
	if r.cluster != nil { // whose scheduler knows what there is
		const mostInANode = 16
		gpus = mostInANode * r.Slots
		tpus = mostInANode * r.Slots
		memory = 0
	} else if gpus == 0 {
		cards, err := devices.Discover(ctx)
		gpus = len(cards)
		if err != nil {
			r.Log.Warn("no GPUs are offered", "error", err)
		}
	}
	return &rpc.RegisterRequest{
		Name:      r.Name,
		Version:   r.Version,
		Os:        host.OS(),
		Labels:    r.Labels,
		Group:     r.Group,
		Slots:     int32(r.Slots),
		Ephemeral: r.Ephemeral,
		Memory:    memory,
		Gpus:      int32(gpus),
		Tpus:      int32(tpus),
		JobMemory: r.Limits.Memory,
		JobGpus:   int32(*cmp.Or(r.Limits.GPUs, new(0))),
	}
}

// register returns nothing if the runner was told to stop meanwhile.
func (r *Runner) register(ctx context.Context, offer *rpc.RegisterRequest) (*rpc.RegisterResponse, error) {
	var takenSince time.Time
	for failures, last := 0, ""; !r.unwanted(); failures++ {
		attempt, done := context.WithTimeout(ctx, 30*time.Second)
		registered, err := r.server.Register(attempt, offer)
		done()
		switch taken := connect.CodeOf(err) == connect.CodeAlreadyExists; {
		case err == nil:
			return registered, nil
		case r.fatal(err) != nil:
			return nil, r.fatal(err)
		case taken && takenSince.IsZero():
			takenSince = time.Now()
		case taken && time.Since(takenSince) > nameWait:
			return nil, errors.New(messageOf(err))
		}
		if last != err.Error() && ctx.Err() == nil {
			last = err.Error()
			r.Log.Warn("cannot register yet; trying on", "server", r.Endpoint.URL, "error", messageOf(err))
		}
		if !notify.Sleep(ctx, pause(failures)) {
			break
		}
	}
	return nil, nil
}

// poll renews the leases and takes jobs, until the runner is to stop or its session is over.
func (r *Runner) poll(ctx context.Context, session int64, term time.Duration) error {
	for failures := 0; ctx.Err() == nil; {
		request := r.pollRequest(session)
		sent := time.Now()
		request.Hurry = request.Hurry || failures > 0
		answer, err := r.pollOnce(ctx, request, term/2)
		switch {
		case err == nil:
			if failures > 0 {
				r.Log.Info("the server is back")
			}
			failures = 0
			term = time.Duration(answer.LeaseMilliseconds) * time.Millisecond
			// The last sixth of a lease is for stopping its job.
			r.obey(answer, sent.Add(term-term/6))
			if request.Leaving && r.unwanted() {
				return nil
			}
		case connect.CodeOf(err) == connect.CodeFailedPrecondition:
			return err
		case r.fatal(err) != nil:
			return r.fatal(err)
		case errors.Is(err, errInterrupted):
		case r.unwanted():
			return nil
		default:
			failures++
			if failures == 1 && ctx.Err() == nil {
				r.Log.Warn("cannot reach the server; trying on", "error", messageOf(err))
			}
			r.Endpoint.Transport.CloseIdleConnections() // which may be as dead as this one
			notify.Sleep(ctx, pause(failures))
		}
	}
	return nil
}

func (r *Runner) pollRequest(session int64) *rpc.PollRequest {
	request := &rpc.PollRequest{Session: session, Readings: r.readings()}
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.changed:
	default:
	}
	for id, l := range r.held {
		request.Held = append(request.Held, &rpc.Held{
			Lease:    id,
			Stopping: l.cancelled.Err() != nil,
			Killed:   l.ctx.Err() != nil,
		})
	}
	r.leaving = r.leaving || r.orphaned && len(r.held) == 0
	request.Unhealthy = strings.ToValidUTF8(cmp.Or(r.unhealthy, r.Health.diskProblem(request.Readings)), "?")
	request.Leaving = r.leaving
	request.Hurry = r.leaving && len(r.held) == 0 || r.fence.lapsed() > 0
	return request
}

func (r *Runner) pollOnce(ctx context.Context, request *rpc.PollRequest, timeout time.Duration) (*rpc.PollResponse, error) {
	ctx, interrupt := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		if r.changed.Raised(ctx, timeout) {
			interrupt(errInterrupted)
		}
		interrupt(fmt.Errorf("no answer came in %v", timeout))
	}()
	answer, err := r.server.Poll(ctx, request)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	interrupt(nil)
	<-watched
	return answer, err
}

// obey ends the jobs that are no longer this runner's, before it lets the others go on.
func (r *Runner) obey(answer *rpc.PollResponse, until time.Time) {
	var revoked []*lease
	for _, id := range answer.Revoked {
		if l := r.lease(id); l != nil {
			revoked = append(revoked, l)
		}
	}
	r.revoke(revoked)
	if err := r.fence.extend(until); err != nil {
		r.Log.Error("the watchdog cannot be restarted", "error", err)
	}
	for _, assignment := range answer.Assignments {
		r.accept(assignment)
	}
	for _, stop := range answer.Stops {
		if l := r.lease(stop.Lease); l != nil {
			l.cancel(plan.CancelFault(stop.Reason))
			if stop.AtOnce {
				l.kill(plan.CancelFault(stop.Reason))
			}
		}
	}
}
