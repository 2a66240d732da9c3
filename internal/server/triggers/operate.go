package triggers

import (
	"baton/internal/base/usererr"
	"baton/internal/server/repos"
	"baton/internal/storage/database"
	"context"
	"fmt"
	"time"
)

// Deliveries returns a page of a repository's deliveries, the newest first, and counts them all.
// It leaves out those that the server has made itself, until there is something to say of them.
func (s *Service) Deliveries(ctx context.Context, r repos.Repository, page database.Page) ([]Delivery, int, error) {
	return s.listDeliveries(ctx, r, `(guid <> '' OR outcome <> '' OR source <> 'forge' AND begun_at IS NOT NULL)`, page)
}

// StuckDeliveries is Deliveries for those that wait after a failure or a crash, or have been set aside.
func (s *Service) StuckDeliveries(ctx context.Context, r repos.Repository, page database.Page) ([]Delivery, int, error) {
	return s.listDeliveries(ctx, r, `(`+awaitsRetry+` OR `+isSetAside+`)`, page)
}

const awaitsRetry = `due_at IS NOT NULL AND tries + crashes > 0`

// CountStuckDeliveries counts the stuck deliveries of all repositories. Each half of the sum has an index.
// It leaves out the tags that were set aside for being many, since nothing has failed there.
func (s *Service) CountStuckDeliveries(ctx context.Context) (int, error) {
	const count = `SELECT COUNT(*) FROM deliveries WHERE `
	return database.Value[int](ctx, s.db, `SELECT (`+count+awaitsRetry+`) + (`+count+isSetAside+` AND tries + crashes > 0)`)
}

func (s *Service) listDeliveries(
	ctx context.Context, r repos.Repository, condition string, page database.Page,
) ([]Delivery, int, error) {
	shown := ` FROM deliveries WHERE repository_id = $1 AND ` + condition
	total, err := database.Value[int](ctx, s.db, `SELECT COUNT(*)`+shown, r.ID)
	if err != nil {
		return nil, 0, fmt.Errorf("count the deliveries of %s: %w", r.Name, err)
	}
	query := `SELECT ` + deliveryColumns + shown + ` ORDER BY id DESC` + page.Clause()
	found, err := database.Rows(ctx, s.db, (*Delivery).fields, query, r.ID)
	if err != nil {
		return nil, 0, fmt.Errorf("read the deliveries of %s: %w", r.Name, err)
	}
	return found, total, nil
}

// RetryDelivery makes a delivery that waits or has been set aside due now, with all of its tries ahead of it.
func (s *Service) RetryDelivery(ctx context.Context, r repos.Repository, id int64) error {
	const change = `state = '', outcome = '', tries = 0, crashes = 0, due_at = $3`
	if err := s.changeUnhandled(ctx, r, id, change, database.At(time.Now())); err != nil {
		return err
	}
	s.inbox.Raise()
	return nil
}

// DropDelivery gives up a delivery that waits or has been set aside. A try that is under way starts nothing.
func (s *Service) DropDelivery(ctx context.Context, r repos.Repository, id int64, actor string) error {
	const change = `state = '` + string(Dropped) + `', outcome = $3, payload = 'null', due_at = NULL, begun_at = NULL`
	if err := s.changeUnhandled(ctx, r, id, change, "dropped by "+actor); err != nil {
		return err
	}
	if try, isUnderWay := s.tries.Load(id); isUnderWay {
		try.(context.CancelFunc)()
	}
	return nil
}

func (s *Service) changeUnhandled(ctx context.Context, r repos.Repository, id int64, change string, value any) error {
	const where = ` WHERE repository_id = $1 AND id = $2 AND (due_at IS NOT NULL OR ` + isSetAside + `)`
	changed, err := s.db.Change(ctx, `UPDATE deliveries SET `+change+where, r.ID, id, value)
	if err != nil {
		return fmt.Errorf("change delivery %d of %s: %w", id, r.Name, err)
	}
	if !changed {
		return usererr.NotFound.Errorf("%s has no delivery %d that waits or has been set aside", r.Name, id)
	}
	return nil
}
