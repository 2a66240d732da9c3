package repos

import (
	"baton/internal/storage/database"
	"context"
)

// Catalog reads repositories for those who hold no database: the API and the pages. Package admin makes the changes.
type Catalog struct{ db database.DB }

// NewCatalog returns the catalog of a database.
func NewCatalog(db database.DB) *Catalog { return &Catalog{db: db} }

// All lists all of the repositories, by name.
func (c *Catalog) All(ctx context.Context) ([]Repository, error) { return Repositories(ctx, c.db) }

// Named finds a repository by its name, ignoring case.
func (c *Catalog) Named(ctx context.Context, name string) (Repository, error) {
	return RepositoryNamed(ctx, c.db, name)
}

// ByID finds a repository by its id.
func (c *Catalog) ByID(ctx context.Context, id int64) (Repository, error) {
	return RepositoryByID(ctx, c.db, id)
}

// Workflows lists a repository's workflows, by path.
func (c *Catalog) Workflows(ctx context.Context, r Repository) ([]Workflow, error) {
	return r.Workflows(ctx, c.db)
}

// Workflow finds one of a repository's workflows by its id, by its file or, failing those, by its name.
func (c *Catalog) Workflow(ctx context.Context, r Repository, word string) (Workflow, error) {
	return r.Workflow(ctx, c.db, word)
}

// Environments lists a repository's environments, by name.
func (c *Catalog) Environments(ctx context.Context, r Repository) ([]Environment, error) {
	return r.Environments(ctx, c.db)
}

// Environment finds one of a repository's environments by its name, ignoring case.
func (c *Catalog) Environment(ctx context.Context, r Repository, name string) (Environment, error) {
	return r.Environment(ctx, c.db, name)
}
