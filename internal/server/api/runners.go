package api

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/result"
	"baton/internal/protocol/rpc"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"baton/internal/server/runs/store"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
)

const (
	// compressFrom is the size of the smallest answer to a runner that is compressed.
	compressFrom = 64 << 10
	// maxActionName bounds an action's repository and ref together.
	maxActionName = 1000
	// forgeWait is how long a forge gets to make a token. It is short, since a step waits for it.
	forgeWait = 10 * time.Second
)

// Runners is the server's side of the runner protocol. The scheduler implements it. A runner is known by its key.
type Runners interface {
	Register(ctx context.Context, key string, in *rpc.RegisterRequest) (*rpc.RegisterResponse, error)
	Poll(ctx context.Context, key string, in *rpc.PollRequest) (*rpc.PollResponse, error)
	Report(ctx context.Context, key string, in *rpc.ReportRequest) (*rpc.ReportResponse, error)
	Leave(ctx context.Context, key string, session int64) error
	// LiveLease returns a lease that the runner with the key still holds.
	LiveLease(ctx context.Context, key string, id int64) (store.Lease, error)
	// Permissions returns what the token of a lease's job may do, by scope.
	Permissions(ctx context.Context, repository repos.Repository, lease store.Lease) (map[string]string, error)
}

// registerRunners adds the runner protocol. A request's token and size are checked before anything reads its body.
func (a *API) registerRunners(mux *http.ServeMux) {
	server := connect.NewServer()
	rpc.RegisterRunnerServiceHandler(server, runnerService{api: a})
	methods := http.NewServeMux()
	sizeLimit := connecthttp.WithReadMaxBytes(rpc.MaxMessage)
	connecthttp.Mount(methods, server, sizeLimit, connecthttp.WithCompressMinBytes(compressFrom))

	room := newMessageRoom()
	refusals := connecthttp.NewErrorWriter()
	mux.HandleFunc("/"+rpc.RunnerServiceName+"/", func(w http.ResponseWriter, r *http.Request) {
		if err := a.admitRunner(r); err != nil {
			_ = refusals.Write(w, r, a.rpcError(r.Context(), err)) // It fails only if the runner has gone.
			return
		}
		room.serve(w, r, methods)
	})
}

func (a *API) admitRunner(r *http.Request) error {
	caller, err := a.authenticate(r)
	if err != nil {
		return err
	}
	if err := caller.Require(access.Runner); err != nil {
		return err
	}
	if r.ContentLength > rpc.MaxMessage {
		return usererr.TooLarge.Errorf("a message may have %d MiB", rpc.MaxMessage>>20)
	}
	return nil
}

// rpcError returns an error as the runner protocol has it.
func (a *API) rpcError(ctx context.Context, err error) error {
	if errors.Is(err, scheduler.ErrOver) {
		return connect.NewError(connect.CodeFailedPrecondition, err.Error())
	}
	var code connect.Code
	switch usererr.KindOf(err) {
	case usererr.Malformed, usererr.Invalid, usererr.TooLarge:
		code = connect.CodeInvalidArgument
	case usererr.Unauthenticated:
		code = connect.CodeUnauthenticated
	case usererr.Forbidden:
		code = connect.CodePermissionDenied
	case usererr.Conflict:
		code = connect.CodeAlreadyExists
	default:
		code = connect.CodeUnavailable
	}
	return connect.NewError(code, a.publicMessage(ctx, rpc.RunnerServiceName, err))
}

// runnerService implements rpc.RunnerServiceHandler.
type runnerService struct{ api *API }

// keyOf returns the key of the runner that makes a call.
func keyOf(ctx context.Context) string {
	info, _ := connect.CallInfoForServerContext(ctx)
	return info.RequestHeader().Get(rpc.KeyHeader)
}

func (s runnerService) Register(ctx context.Context, in *rpc.RegisterRequest) (*rpc.RegisterResponse, error) {
	out, err := s.api.Runners.Register(ctx, keyOf(ctx), in)
	if err != nil {
		return nil, s.api.rpcError(ctx, err)
	}
	return out, nil
}

func (s runnerService) Poll(ctx context.Context, in *rpc.PollRequest) (*rpc.PollResponse, error) {
	out, err := s.api.Runners.Poll(ctx, keyOf(ctx), in)
	if err != nil {
		return nil, s.api.rpcError(ctx, err)
	}
	return out, nil
}

func (s runnerService) Report(ctx context.Context, in *rpc.ReportRequest) (*rpc.ReportResponse, error) {
	out, err := s.api.Runners.Report(ctx, keyOf(ctx), in)
	if err != nil {
		return nil, s.api.rpcError(ctx, err)
	}
	return out, nil
}

func (s runnerService) Leave(ctx context.Context, in *rpc.LeaveRequest) (*rpc.LeaveResponse, error) {
	if err := s.api.Runners.Leave(ctx, keyOf(ctx), in.Session); err != nil {
		return nil, s.api.rpcError(ctx, err)
	}
	return &rpc.LeaveResponse{}, nil
}

func (s runnerService) ResolveAction(ctx context.Context, in *rpc.ResolveActionRequest) (*rpc.ResolveActionResponse, error) {
	pin, err := s.resolve(ctx, in)
	if err == nil {
		return &rpc.ResolveActionResponse{Commit: pin.Commit, Notice: strings.ToValidUTF8(pin.Notice, "?")}, nil
	}
	if ctx.Err() != nil || usererr.KindOf(err) != usererr.None || errors.Is(err, scheduler.ErrOver) {
		return nil, s.api.rpcError(ctx, err)
	}

	// Any other failure becomes the job's fault. As an error of the call, it would have the runner ask for ever.
	fault, isFault := errors.AsType[*result.Fault](err)
	if !isFault {
		message := "Cannot fetch " + in.Repository + ": " + s.api.publicMessage(ctx, "ResolveAction", err)
		fault = &result.Fault{Cause: result.CauseNetwork, Message: message}
	}
	encoded, err := json.Marshal(fault)
	if err != nil {
		return nil, s.api.rpcError(ctx, err)
	}
	return &rpc.ResolveActionResponse{Fault: encoded}, nil
}

func (s runnerService) resolve(ctx context.Context, in *rpc.ResolveActionRequest) (store.Pin, error) {
	lease, err := s.api.Runners.LiveLease(ctx, keyOf(ctx), in.Lease)
	if err != nil {
		return store.Pin{}, err
	}
	if len(in.Repository)+len(in.Ref) > maxActionName {
		return store.Pin{}, usererr.Invalid.Errorf("an action's name may have %d bytes", maxActionName)
	}
	return s.api.Mirrors.Resolve(ctx, lease, in.Repository, in.Ref)
}

func (s runnerService) ForgeToken(ctx context.Context, in *rpc.ForgeTokenRequest) (*rpc.ForgeTokenResponse, error) {
	lease, err := s.api.Runners.LiveLease(ctx, keyOf(ctx), in.Lease)
	if err != nil {
		return nil, s.api.rpcError(ctx, err)
	}
	repository, err := s.api.Repositories.ByID(ctx, lease.RepositoryID)
	if err != nil {
		return nil, s.api.rpcError(ctx, err)
	}
	permissions, err := s.api.Runners.Permissions(ctx, repository, lease)
	if err != nil {
		return nil, s.api.rpcError(ctx, err)
	}

	asking, stop := context.WithTimeout(ctx, forgeWait)
	defer stop()
	out := &rpc.ForgeTokenResponse{}
	token, err := s.api.Forges.JobToken(asking, repository, lease.ID, permissions)
	if err != nil { // The forge's failure is the answer, and not an error of the call.
		out.Problem = strings.ToValidUTF8("GitHub made none: "+err.Error(), "?")
	} else {
		out.Token = token.Text
		out.Milliseconds = time.Until(token.Expires).Milliseconds()
	}
	return out, nil
}
