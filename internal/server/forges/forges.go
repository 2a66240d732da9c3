// Package forges keeps a server's connections to forges, and the tokens that it has had them make for jobs.
package forges

import (
	"baton/internal/base/usererr"
	"baton/internal/forge"
	"baton/internal/forge/gitea"
	"baton/internal/forge/github"
	"baton/internal/server/identity/secrets"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"sync"
	"time"
)

// Outbox holds the checks that forges have not been told of yet.
type Outbox interface {
	// RetryNow makes due all of a forge's checks that wait after a failure.
	RetryNow(tx *database.Tx, forgeID int64)
	// DropForge forgets all of a forge's checks.
	DropForge(tx *database.Tx, forgeID int64)
}

// Service holds the connections. It is safe for concurrent use.
type Service struct {
	db     database.DB
	vault  *secrets.Vault
	outbox Outbox

	mu      sync.Mutex
	clients map[int64]cachedClient
	// sightings holds when each repository was last seen at its forge, by the server's id for it.
	sightings map[int64]time.Time
}

// cachedClient is kept for the sake of the tokens that its client holds, until the connection's credentials change.
type cachedClient struct {
	client            forge.Forge
	sealedCredentials string
}

// New returns the service.
func New(db database.DB, vault *secrets.Vault, outbox Outbox) *Service {
	return &Service{db: db, vault: vault, outbox: outbox, clients: map[int64]cachedClient{}, sightings: map[int64]time.Time{}}
}

// WebhookPath returns the path to which a forge must send its webhooks.
func WebhookPath(name string) string { return fmt.Sprintf("/api/baton/v1/forges/%s/webhook", name) }

// Open returns a client of a forge.
func (s *Service) Open(c Connection) (forge.Forge, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cached, ok := s.clients[c.ID]; ok && cached.sealedCredentials == c.Credentials {
		return cached.client, nil
	}

	credentials, err := s.unsealCredentials(c)
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(c.URL)
	if err != nil {
		return nil, err
	}
	var client forge.Forge
	if c.Kind == repos.Gitea {
		client = gitea.Forge{Address: address, Credentials: credentials}
	} else {
		client, err = github.New(address, credentials)
		if err != nil {
			return nil, err
		}
	}
	s.clients[c.ID] = cachedClient{client: client, sealedCredentials: c.Credentials}
	return client, nil
}

// OpenByID returns a client of a repository's forge.
func (s *Service) OpenByID(ctx context.Context, id int64) (forge.Forge, error) {
	c, err := s.ByID(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.Open(c)
}

// APIRoot returns the root of a forge's REST API.
func (s *Service) APIRoot(ctx context.Context, id int64) (string, error) {
	c, err := s.ByID(ctx, id)
	if err != nil {
		return "", err
	}
	if c.Kind == repos.Gitea {
		return c.URL + "/api/v1", nil
	}
	address, err := url.Parse(c.URL)
	if err != nil {
		return "", err
	}
	return github.APIRoot(address), nil
}

func (c Connection) credentialsLabel() string { return "credentials of forge " + c.Name }

func (s *Service) unsealCredentials(c Connection) (forge.Credentials, error) {
	if c.Credentials == "" {
		const refusal = "the credentials of the forge '%s' were forgotten; give them again with 'baton forge set'"
		return forge.Credentials{}, usererr.Conflict.Errorf(refusal, c.Name)
	}
	text, err := s.vault.Unseal(c.credentialsLabel(), c.Credentials)
	if err != nil {
		return forge.Credentials{}, err
	}
	var credentials forge.Credentials
	if err := json.Unmarshal([]byte(text), &credentials); err != nil {
		return forge.Credentials{}, fmt.Errorf("read the credentials of the forge '%s': %w", c.Name, err)
	}
	return credentials, nil
}

// EraseCredentials removes every forge's credentials and every job's token. It is a secrets.Eraser.
// Only the credentials count as a loss, since the tokens soon expire.
func EraseCredentials(tx *database.Tx) bool {
	tx.Exec(`DELETE FROM job_tokens`)
	return tx.Change(`UPDATE forges SET credentials = '' WHERE credentials <> ''`)
}
