package forges

import (
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"cmp"
	"context"
	"errors"
	"time"
)

const tokenLabel = "token of a job"

func (p *Pool) app(ctx context.Context, id int64) (forge.App, error) {
	site, err := p.OpenByID(ctx, id)
	app, ok := site.(forge.App)
	if !ok {
		return nil, cmp.Or(err, errors.New("only a GitHub App makes tokens"))
	}
	return app, nil
}

// JobToken makes one for a lease, and remembers to revoke it.
func (p *Pool) JobToken(ctx context.Context, r repos.Repository, lease int64, permissions map[string]string) (forge.Token, error) {
	app, err := p.app(ctx, r.ForgeID)
	if err != nil {
		return forge.Token{}, err
	}
	token, err := app.JobToken(ctx, r.Name, permissions)
	if err != nil {
		return token, err
	}
	return token, p.DB.Write(context.WithoutCancel(ctx), func(tx *database.Tx) error {
		tx.Exec(`INSERT INTO job_tokens (id, lease_id, forge_id, token, expires_at) VALUES ($1, $2, $3, $4, $5)`,
			tx.Next("job_tokens"), lease, r.ForgeID, p.Vault.Seal(tokenLabel, token.Text), database.At(token.Expires))
		return nil
	})
}

// RevokeSpent ends a forge's tokens whose jobs have ended, however they did. It stops at the first failure.
func (p *Pool) RevokeSpent(ctx context.Context, forgeID int64) error {
	type row struct {
		id      int64
		sealed  string
		expires database.Time
	}
	spent, err := database.Rows(ctx, p.DB, func(r *row) []any { return []any{&r.id, &r.sealed, &r.expires} }, `
		SELECT id, token, expires_at FROM job_tokens WHERE forge_id = $1 AND NOT EXISTS (SELECT 1 FROM leases WHERE leases.id = lease_id AND ended_at IS NULL) ORDER BY id LIMIT 50`, forgeID)
	for _, r := range spent {
		if r.expires.After(time.Now()) {
			app, appErr := p.app(ctx, forgeID)
			token, err := p.Vault.Unseal(tokenLabel, r.sealed)
			err = cmp.Or(appErr, err)
			if err == nil {
				err = app.Revoke(ctx, token)
			}
			if err != nil && forge.StatusOf(err)/100 != 4 { // asking again would not change a refusal
				return err
			}
		}
		if _, err := p.DB.Change(ctx, `DELETE FROM job_tokens WHERE id = $1`, r.id); err != nil {
			return err
		}
	}
	return err
}
