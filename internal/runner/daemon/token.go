package daemon

import (
	"baton/internal/base/notify"
	"baton/internal/protocol/rpc"
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// tokenAge is how old a token may be at the start of a step, which leaves that step 50 minutes of GitHub's hour.
	tokenAge = 10 * time.Minute
	// tokenPause follows a failure, so that a forge that is down does not slow every step.
	tokenPause = time.Minute
	tokenWait  = 15 * time.Second
)

// forgeToken is one job's GITHUB_TOKEN. The server revokes each one when the lease ends.
type forgeToken struct {
	ask func(context.Context) (*rpc.ForgeTokenResponse, error)

	mu             sync.Mutex
	text           string
	err            error
	renew, expires time.Time
}

// current keeps to the last token while no other can be had, and then fails only once that has expired.
func (t *forgeToken) current(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now := time.Now(); !now.Before(t.renew) {
		ctx, done := context.WithTimeout(ctx, tokenWait)
		defer done()
		answer, err := t.ask(ctx)
		t.err = nil
		t.renew = now.Add(tokenPause)
		if err != nil || answer.Token == "" {
			t.err = cmp.Or(err, errors.New(answer.GetProblem()))
		} else {
			life := time.Duration(answer.Milliseconds) * time.Millisecond
			t.text = answer.Token
			t.renew = now.Add(min(tokenAge, life/6))
			t.expires = now.Add(life)
		}
	}
	if time.Now().Before(t.expires) {
		return t.text, nil
	}
	return "", t.err
}

func (r *Runner) forgeToken(l *lease) *forgeToken {
	return &forgeToken{ask: func(ctx context.Context) (*rpc.ForgeTokenResponse, error) {
		for failures := 0; ; failures++ { // the server may be restarting
			answer, err := r.server.ForgeToken(ctx, &rpc.ForgeTokenRequest{Lease: l.id})
			if err == nil {
				return answer, nil
			} else if r.fatal(err) != nil || !notify.Sleep(ctx, pause(failures)) {
				return nil, errors.New("the server gave none: " + messageOf(err))
			}
		}
	}}
}
