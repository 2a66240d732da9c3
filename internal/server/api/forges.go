package api

import (
	"baton/internal/server/forges"
	"baton/internal/server/stall"
	"baton/internal/server/triggers"
	"baton/internal/storage/database"
	"baton/internal/storage/toolkit"
	"net/http"
	"strconv"
	"time"
)

// receiveWebhook needs no token, since the body is signed.
func (a *API) receiveWebhook(c *call) error {
	from, err := a.Forges.Named(c.ctx, c.path("forge"))
	if err != nil {
		return err
	}
	if c.r.ContentLength > triggers.MaxWebhook {
		return triggers.ErrWebhookTooLarge()
	}
	c.setReadDeadline(time.Now().Add(bodyTimeout))
	stall.KeepsAtMost(c.ctx, triggers.SmallWebhook)
	outcome, err := a.Triggers.Receive(c.ctx, from, c.r.Header, c.r.Body)
	if err != nil {
		return err
	}
	toolkit.WriteJSON(c.w, http.StatusAccepted, Problem{Message: outcome, Status: strconv.Itoa(http.StatusAccepted)})
	return nil
}

func (a *API) listDeliveries(c *call) error {
	return replyWithPage(c, "deliveries", func(page database.Page) ([]triggers.Delivery, int, error) {
		return a.Triggers.Deliveries(c.ctx, c.repository, page)
	})
}

func (a *API) listStuckDeliveries(c *call) error {
	return replyWithPage(c, "deliveries", func(page database.Page) ([]triggers.Delivery, int, error) {
		return a.Triggers.StuckDeliveries(c.ctx, c.repository, page)
	})
}

func (a *API) retryDelivery(c *call) error {
	id, err := c.id("delivery")
	if err != nil {
		return err
	}
	if err := a.Triggers.RetryDelivery(c.ctx, c.repository, id); err != nil {
		return err
	}
	return c.noContent()
}

func (a *API) dropDelivery(c *call) error {
	id, err := c.id("delivery")
	if err != nil {
		return err
	}
	if err := a.Triggers.DropDelivery(c.ctx, c.repository, id, c.actor()); err != nil {
		return err
	}
	return c.noContent()
}

// ConnectedForge is a connection with the address for its webhooks. It has their secret only if that has just been made.
type ConnectedForge struct {
	forges.Connection
	WebhookURL    string `json:"webhook_url"`
	WebhookSecret string `json:"webhook_secret,omitempty"`
}

func (a *API) describeForge(connection forges.Connection) ConnectedForge {
	return ConnectedForge{Connection: connection, WebhookURL: string(a.Site) + forges.WebhookPath(connection.Name)}
}

func (a *API) listForges(c *call) error {
	all, err := a.Forges.All(c.ctx)
	if err != nil {
		return err
	}
	return replyWithList(c, "forges", describeEach(all, a.describeForge))
}

func (a *API) setForge(c *call) error {
	var in forges.Settings
	if err := c.read(&in); err != nil {
		return err
	}
	connection, newSecret, err := a.Forges.Set(c.ctx, c.path("forge"), in)
	if err != nil {
		return err
	}
	described := a.describeForge(connection)
	described.WebhookSecret = newSecret
	return c.ok(described)
}

func (a *API) removeForge(c *call) error {
	connection, err := a.Forges.Named(c.ctx, c.path("forge"))
	if err != nil {
		return err
	}
	if err := a.Forges.Remove(c.ctx, connection); err != nil {
		return err
	}
	return c.noContent()
}

// Link is a page to open.
type Link struct {
	URL string `json:"url"`
}

func (a *API) beginApp(c *call) error {
	var in forges.NewApp
	if err := c.read(&in); err != nil {
		return err
	}
	state, err := a.Forges.BeginSetup(c.ctx, c.path("forge"), in)
	if err != nil {
		return err
	}
	return c.ok(Link{URL: string(a.Site) + forges.SetupPath + "?state=" + state})
}
