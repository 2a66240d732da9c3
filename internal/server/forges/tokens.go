package forges

import (
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

const tokenLabel = "token of a job"

func (s *Service) openApp(ctx context.Context, id int64) (forge.App, error) {
	client, err := s.OpenByID(ctx, id)
	if err != nil {
		return nil, err
	}
	app, ok := client.(forge.App)
	if !ok {
		return nil, errors.New("only a GitHub App makes tokens")
	}
	return app, nil
}

// JobToken has a repository's forge make a GITHUB_TOKEN for a lease, and remembers to revoke it.
func (s *Service) JobToken(
	ctx context.Context, r repos.Repository, leaseID int64, permissions map[string]string,
) (forge.Token, error) {
	app, err := s.openApp(ctx, r.ForgeID)
	if err != nil {
		return forge.Token{}, err
	}
	token, err := app.JobToken(ctx, r.AtForge(), permissions)
	if err != nil {
		return forge.Token{}, err
	}

	err = s.db.Write(context.WithoutCancel(ctx), func(tx *database.Tx) error {
		tx.Exec(`INSERT INTO job_tokens (id, lease_id, forge_id, token, expires_at) VALUES ($1, $2, $3, $4, $5)`,
			tx.Next("job_tokens"), leaseID, r.ForgeID, s.vault.Seal(tokenLabel, token.Text), database.At(token.Expires))
		return nil
	})
	if err != nil {
		return forge.Token{}, err
	}
	return token, nil
}

// RevokeSpent ends a forge's tokens whose jobs have ended, in whatever way. It stops at the first failure.
func (s *Service) RevokeSpent(ctx context.Context, forgeID int64) error {
	type row struct {
		id      int64
		sealed  string
		expires database.Time
	}
	spent, err := database.Rows(ctx, s.db, func(r *row) []any { return []any{&r.id, &r.sealed, &r.expires} }, `
		SELECT id, token, expires_at FROM job_tokens
		WHERE forge_id = $1 AND NOT EXISTS (SELECT 1 FROM leases WHERE leases.id = lease_id AND ended_at IS NULL)
		ORDER BY id LIMIT 50`, forgeID)
	if err != nil {
		return fmt.Errorf("read the tokens of ended jobs: %w", err)
	}

	for _, token := range spent {
		if token.expires.After(time.Now()) {
			if err := s.revoke(ctx, forgeID, token.sealed); err != nil {
				return err
			}
		}
		if _, err := s.db.Change(ctx, `DELETE FROM job_tokens WHERE id = $1`, token.id); err != nil {
			return fmt.Errorf("forget a revoked token: %w", err)
		}
	}
	return nil
}

func (s *Service) revoke(ctx context.Context, forgeID int64, sealed string) error {
	app, err := s.openApp(ctx, forgeID)
	if err != nil {
		return err
	}
	token, err := s.vault.Unseal(tokenLabel, sealed)
	if err != nil {
		return err
	}
	err = app.Revoke(ctx, token)
	if status := forge.StatusOf(err); status >= http.StatusBadRequest && status < http.StatusInternalServerError {
		return nil // Asking again would not change a refusal.
	}
	return err
}
