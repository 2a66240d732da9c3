package daemon

import (
	"baton/internal/base/notify"
	"baton/internal/protocol/rpc"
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

	mu      sync.Mutex
	text    string
	err     error
	renewAt time.Time
	expires time.Time
}

// current returns a token that is fresh, if one can be had. Otherwise it keeps to the last one, and fails once that has expired.
func (t *forgeToken) current(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now := time.Now(); !now.Before(t.renewAt) {
		t.renewAt = now.Add(tokenPause)
		t.err = t.renew(ctx, now)
	}
	if time.Now().Before(t.expires) {
		return t.text, nil
	}
	return "", t.err
}

func (t *forgeToken) renew(ctx context.Context, now time.Time) error {
	ctx, done := context.WithTimeout(ctx, tokenWait)
	defer done()
	answer, err := t.ask(ctx)
	if err != nil {
		return err
	}
	if answer.Token == "" {
		return errors.New(answer.Problem)
	}
	life := time.Duration(answer.Milliseconds) * time.Millisecond
	t.text = answer.Token
	t.renewAt = now.Add(min(tokenAge, life/6))
	t.expires = now.Add(life)
	return nil
}

func (d *Daemon) forgeToken(l *lease) *forgeToken {
	return &forgeToken{ask: func(ctx context.Context) (*rpc.ForgeTokenResponse, error) {
		for failures := 0; ; failures++ { // The server may be restarting.
			answer, err := d.server.ForgeToken(ctx, &rpc.ForgeTokenRequest{Lease: l.id})
			if err == nil {
				return answer, nil
			}
			if d.fatal(err) != nil || !notify.Sleep(ctx, pause(failures)) {
				return nil, errors.New("the server gave none: " + messageOf(err))
			}
		}
	}}
}
