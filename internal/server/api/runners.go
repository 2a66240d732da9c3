package api

import (
	"baton/internal/base/usererr"
	"baton/internal/engine/result"
	"baton/internal/protocol/rpc"
	"baton/internal/server/identity/access"
	"baton/internal/server/repos"
	"baton/internal/server/runs/scheduler"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
)

// runnerService implements rpc.RunnerServiceHandler.
type runnerService struct{ *API }

// registerRunners checks a request's token and size before anything reads its body.
func (a *API) registerRunners(mux *http.ServeMux) {
	server := connect.NewServer()
	calls := http.NewServeMux()
	failures := connecthttp.NewErrorWriter()
	rpc.RegisterRunnerServiceHandler(server, runnerService{a})
	connecthttp.Mount(calls, server, connecthttp.WithReadMaxBytes(rpc.MaxMessage), connecthttp.WithCompressMinBytes(64<<10))
	mux.HandleFunc("/"+rpc.RunnerServiceName+"/", func(w http.ResponseWriter, r *http.Request) {
		_, err := a.authorize(r, access.Runner)
		if err == nil && r.ContentLength > rpc.MaxMessage {
			err = usererr.TooLarge.Errorf("a message may have %d MiB", rpc.MaxMessage>>20)
		}
		if err != nil {
			_ = failures.Write(w, r, a.rpcError(r.Context(), err)) // the runner has gone
			return
		}
		calls.ServeHTTP(w, r)
	})
}

func (a *API) rpcError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	} else if errors.Is(err, scheduler.ErrOver) {
		return connect.NewError(connect.CodeFailedPrecondition, err.Error())
	}
	code, known := map[usererr.Kind]connect.Code{
		usererr.Malformed:       connect.CodeInvalidArgument,
		usererr.Invalid:         connect.CodeInvalidArgument,
		usererr.TooLarge:        connect.CodeInvalidArgument,
		usererr.Unauthenticated: connect.CodeUnauthenticated,
		usererr.Forbidden:       connect.CodePermissionDenied,
		usererr.Conflict:        connect.CodeAlreadyExists,
	}[usererr.KindOf(err)]
	if !known {
		code = connect.CodeUnavailable
	}
	return connect.NewError(code, a.public(ctx, rpc.RunnerServiceName, err))
}

func keyOf(ctx context.Context) string {
	info, _ := connect.CallInfoForServerContext(ctx)
	return info.RequestHeader().Get(rpc.KeyHeader)
}

func (s runnerService) Register(ctx context.Context, in *rpc.RegisterRequest) (*rpc.RegisterResponse, error) {
	out, err := s.Scheduler.Register(ctx, keyOf(ctx), in)
	return out, s.rpcError(ctx, err)
}

func (s runnerService) Poll(ctx context.Context, in *rpc.PollRequest) (*rpc.PollResponse, error) {
	out, err := s.Scheduler.Poll(ctx, keyOf(ctx), in)
	return out, s.rpcError(ctx, err)
}

func (s runnerService) Report(ctx context.Context, in *rpc.ReportRequest) (*rpc.ReportResponse, error) {
	out, err := s.Scheduler.Report(ctx, keyOf(ctx), in)
	return out, s.rpcError(ctx, err)
}

func (s runnerService) Leave(ctx context.Context, in *rpc.LeaveRequest) (*rpc.LeaveResponse, error) {
	return &rpc.LeaveResponse{}, s.rpcError(ctx, s.Scheduler.Leave(ctx, keyOf(ctx), in.Session))
}

func (s runnerService) ResolveAction(ctx context.Context, in *rpc.ResolveActionRequest) (*rpc.ResolveActionResponse, error) {
	out := &rpc.ResolveActionResponse{}
	lease, err := scheduler.LeaseOf(ctx, s.DB, keyOf(ctx), in.Lease)
	if err == nil && len(in.Repository)+len(in.Ref) > 1000 {
		err = usererr.Invalid.Errorf("an action's name may have 1000 bytes")
	}
	if err == nil {
		out.Commit, out.Notice, err = s.Depot.Resolve(ctx, lease, in.Repository, in.Ref)
	}
	if err != nil && ctx.Err() == nil && usererr.KindOf(err) == usererr.None && !errors.Is(err, scheduler.ErrOver) {
		fault, named := errors.AsType[*result.Fault](err)
		if !named { // a runner would otherwise ask for ever
			fault = &result.Fault{
				Cause:   result.CauseNetwork,
				Message: "Cannot fetch " + in.Repository + ": " + s.public(ctx, "ResolveAction", err),
			}
		}
		out.Fault, err = json.Marshal(fault)
	}
	out.Notice = strings.ToValidUTF8(out.Notice, "?")
	return out, s.rpcError(ctx, err)
}

// forgeWait is short, since a step waits for it.
const forgeWait = 10 * time.Second

func (s runnerService) ForgeToken(ctx context.Context, in *rpc.ForgeTokenRequest) (*rpc.ForgeTokenResponse, error) {
	lease, leaseErr := scheduler.LeaseOf(ctx, s.DB, keyOf(ctx), in.Lease)
	repository, err := repos.RepositoryByID(ctx, s.DB, lease.RepositoryID)
	if err = cmp.Or(leaseErr, err); err != nil {
		return nil, s.rpcError(ctx, err)
	}
	permissions, err := s.Permissions(ctx, repository, lease)
	if err != nil {
		return nil, s.rpcError(ctx, err)
	}
	asking, done := context.WithTimeout(ctx, forgeWait)
	defer done()
	out := &rpc.ForgeTokenResponse{}
	if token, err := s.Forges.JobToken(asking, repository, lease.ID, permissions); err != nil {
		out.Problem = strings.ToValidUTF8("GitHub made none: "+err.Error(), "?")
	} else {
		out.Token = token.Text
		out.Milliseconds = time.Until(token.Expires).Milliseconds()
	}
	return out, nil
}
