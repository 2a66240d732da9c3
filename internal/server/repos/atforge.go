package repos

import (
	"baton/internal/forge"
	"baton/internal/storage/database"
	"baton/internal/workflow/expr"
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
)

// AtForge returns the repository as its forge knows it. The name there may have changed since the repository was added.
func (r Repository) AtForge() forge.Repository {
	known := forge.RepositoryOf(r.Facts.Value())
	known.Name = cmp.Or(known.Name, r.Name)
	return known
}

// RepositoryAtForge finds the repository of a forge's payload by its id or, failing that, one that has or had its name.
// Compare the ids to tell which. It reports false if there is neither.
func RepositoryAtForge(
	ctx context.Context, q database.Querier, forgeID int64, wanted forge.Repository,
) (Repository, bool, error) {
	const candidates = `forge_id = $1 AND (id_at_forge IN ($2, 0) OR name_key = $3) ORDER BY name_key <> $3, id`
	found, err := repositories(ctx, q, candidates, forgeID, wanted.ID, strings.ToLower(wanted.Name))
	if err != nil {
		return Repository{}, false, err
	}
	i := slices.IndexFunc(found, func(r Repository) bool { return r.AtForge().ID == wanted.ID })
	if i < 0 {
		i = slices.IndexFunc(found, func(r Repository) bool { return strings.EqualFold(r.Name, wanted.Name) })
	}
	if i < 0 {
		return Repository{}, false, nil
	}
	return found[i], true, nil
}

// SetFacts takes what the forge says of the repository now. If its name there has changed, a URL at the forge follows.
func (r *Repository) SetFacts(facts *expr.Object) {
	former := r.AtForge().Name
	r.Facts = facts
	r.noteNameAtForge()

	site, err := url.Parse(r.ForgeURL)
	if err != nil || r.ForgeID == 0 || !strings.Contains(r.URL, site.Hostname()) {
		return
	}
	path := strings.TrimSuffix(strings.TrimSuffix(r.URL, "/"), ".git")
	start := len(path) - len(former)
	if start > 0 && strings.EqualFold(path[start:], former) && strings.ContainsAny(path[start-1:start], "/:") {
		r.URL = path[:start] + r.AtForge().Name + r.URL[len(path):]
	}
}

func (r *Repository) noteNameAtForge() {
	r.NameAtForge = ""
	if name := r.AtForge().Name; !strings.EqualFold(name, r.Name) {
		r.NameAtForge = name
	}
}

// NoteIDsAtForge makes the repositories that an earlier release has stored quick to find by their ids.
func NoteIDsAtForge(ctx context.Context, db database.DB) error {
	const lacking = `forge_id <> 0 AND id_at_forge = 0`
	if found, err := repositories(ctx, db, lacking+` LIMIT 1`); err != nil || len(found) == 0 {
		return err
	}
	return db.Write(ctx, func(tx *database.Tx) error {
		found, err := repositories(ctx, tx, lacking)
		for _, r := range found {
			r.Update(tx)
		}
		return err
	})
}
