package forges

import (
	"baton/internal/base/usererr"
	"baton/internal/forge"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Connection is a server's connection to one forge. Its JSON is stable.
type Connection struct {
	ID   int64           `json:"id"`
	Name string          `json:"name"`
	Kind repos.ForgeKind `json:"kind"`
	URL  string          `json:"url"`
	// Credentials are sealed.
	Credentials string `json:"-"`
	// Problem is why the last check could not be published.
	Problem string `json:"problem,omitempty"`
	// Unsent counts the checks in which the forge is behind. Only All fills it in.
	Unsent   int           `json:"unsent"`
	CaughtUp database.Time `json:"caught_up_at"`
	Created  database.Time `json:"created_at"`
}

const connectionColumns = `id, name, kind, url, credentials, problem, caught_up_at, created_at`

func (c *Connection) fields() []any {
	return []any{&c.ID, &c.Name, &c.Kind, &c.URL, &c.Credentials, &c.Problem, &c.CaughtUp, &c.Created}
}

// All lists all of the connections, by name.
func (s *Service) All(ctx context.Context) ([]Connection, error) {
	fields := func(c *Connection) []any { return append(c.fields(), &c.Unsent) }
	all, err := database.Rows(ctx, s.db, fields, `
		SELECT `+connectionColumns+`, (SELECT COUNT(*) FROM checks WHERE forge_id = forges.id AND due_at IS NOT NULL)
		FROM forges ORDER BY name`)
	if err != nil {
		return nil, fmt.Errorf("read the forges: %w", err)
	}
	return all, nil
}

// Named finds a connection by its name, ignoring case.
func (s *Service) Named(ctx context.Context, name string) (Connection, error) {
	const query = `SELECT ` + connectionColumns + ` FROM forges WHERE name = $1`
	absent := usererr.NotFound.Errorf("this server has no forge '%.100s'; 'baton forge list' lists them", name)
	found, err := database.Rows(ctx, s.db, (*Connection).fields, query, strings.ToLower(name))
	return database.First(found, err, absent)
}

// ByID finds the connection that a repository names.
func (s *Service) ByID(ctx context.Context, id int64) (Connection, error) {
	found, err := database.Rows(ctx, s.db, (*Connection).fields, `SELECT `+connectionColumns+` FROM forges WHERE id = $1`, id)
	return database.First(found, err, usererr.NotFound.Errorf("the repository is connected to no forge"))
}

// save stores a connection with new credentials, and gives a new connection its id.
func (s *Service) save(ctx context.Context, c *Connection, credentials forge.Credentials) error {
	text, _ := json.Marshal(credentials) // Plain data always encodes.
	c.Credentials = s.vault.Seal(c.credentialsLabel(), string(text))
	return s.db.Write(ctx, func(tx *database.Tx) error {
		if c.ID != 0 { // What failed with the old credentials may work now.
			tx.Exec(`UPDATE forges SET credentials = $2, next_write_at = 0 WHERE id = $1`, c.ID, c.Credentials)
			s.outbox.RetryNow(tx, c.ID)
			return nil
		}

		c.ID = tx.Next("forges")
		c.Created = database.At(time.Now())
		c.CaughtUp = c.Created
		added := tx.Change(`
			INSERT INTO forges (id, name, kind, url, credentials, caught_up_at, created_at) VALUES ($1, $2, $3, $4, $5, $6, $6)
			ON CONFLICT DO NOTHING`, c.ID, c.Name, c.Kind, c.URL, c.Credentials, c.Created)
		if !added {
			return errTaken(c.Name)
		}
		return nil
	})
}

func errTaken(name string) error {
	return usererr.Conflict.Errorf("this server has a forge '%s' already; give the new one another name", name)
}

// Remove deletes a connection. It refuses while a repository uses it.
func (s *Service) Remove(ctx context.Context, c Connection) error {
	return s.db.Write(ctx, func(tx *database.Tx) error {
		users, err := repos.ConnectedTo(ctx, tx, c.ID)
		if err != nil {
			return err
		}
		if len(users) > 0 {
			return usererr.Conflict.Errorf("%s uses it; first run 'baton repo set %[1]s --forge none'", users[0].Name)
		}
		tx.Exec(`DELETE FROM forges WHERE id = $1`, c.ID)
		s.outbox.DropForge(tx, c.ID)
		return nil
	})
}

// NoteCaughtUp records that the server has all that happened at a forge up to a moment.
func (s *Service) NoteCaughtUp(ctx context.Context, c Connection, moment time.Time) error {
	_, err := s.db.Change(ctx, `UPDATE forges SET caught_up_at = $2 WHERE id = $1`, c.ID, database.At(moment))
	return err
}

// SetProblem records why a check could not be published or, with "", that one could.
func (c *Connection) SetProblem(tx *database.Tx, problem string) {
	if problem != c.Problem {
		c.Problem = problem
		tx.Exec(`UPDATE forges SET problem = $2 WHERE id = $1`, c.ID, problem)
	}
}
