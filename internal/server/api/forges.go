package api

import (
	"baton/internal/base/usererr"
	"baton/internal/server/forges"
	"baton/internal/server/repos"
	"baton/internal/server/triggers"
	"baton/internal/storage/database"
	"baton/internal/storage/toolkit"
	"cmp"
	"io"
	"net/http"
	"time"
)

// maxWebhook is GitHub's limit.
const maxWebhook = 25 << 20

// receive needs no token: the body is signed.
func (a *API) receive(w http.ResponseWriter, r *http.Request) {
	said, err := a.readWebhook(w, r)
	if err != nil {
		a.writeError(w, r, err)
		return
	}
	toolkit.WriteJSON(w, http.StatusAccepted, Problem{said, "202"})
}

func (a *API) readWebhook(w http.ResponseWriter, r *http.Request) (string, error) {
	f, err := repos.ForgeNamed(r.Context(), a.DB, r.PathValue("forge"))
	tooLarge := usererr.TooLarge.Errorf("a webhook may have %d MiB", maxWebhook>>20)
	if err != nil || r.ContentLength > maxWebhook {
		return "", cmp.Or(err, tooLarge)
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // every connection of ours has deadlines
	switch body, err := io.ReadAll(io.LimitReader(r.Body, maxWebhook+1)); {
	case err != nil:
		return "", usererr.Malformed.Errorf("the webhook did not arrive whole within %v", bodyTimeout)
	case len(body) > maxWebhook:
		return "", tooLarge
	default:
		return a.Receive(r.Context(), f, r.Header, body)
	}
}

// ConnectedForge answers the setting of one. It has the webhook's secret only if that has just been made.
type ConnectedForge struct {
	repos.Forge
	WebhookURL    string `json:"webhook_url"`
	WebhookSecret string `json:"webhook_secret,omitempty"`
}

func (c *call) describeForge(f repos.Forge) ConnectedForge {
	return ConnectedForge{Forge: f, WebhookURL: string(c.Site) + forges.WebhookPath(f.Name)}
}

func (c *call) listForges() error {
	all, err := repos.Forges(c.ctx, c.DB)
	return listAll(c, "forges", all, err, c.describeForge)
}

func (c *call) setForge() error {
	var in forges.Settings
	if err := c.read(&in); err != nil {
		return err
	}
	f, secret, err := c.Forges.Set(c.ctx, c.r.PathValue("forge"), in)
	described := c.describeForge(f)
	described.WebhookSecret = secret
	return c.ok(described, err)
}

func (c *call) removeForge() error {
	f, err := repos.ForgeNamed(c.ctx, c.DB, c.r.PathValue("forge"))
	if err != nil {
		return err
	}
	return c.done(c.Forges.Remove(c.ctx, f))
}

// Link is a page to open.
type Link struct {
	URL string `json:"url"`
}

func (c *call) beginApp() error {
	var in forges.NewApp
	if err := c.read(&in); err != nil {
		return err
	}
	state, err := c.Forges.BeginSetup(c.ctx, c.r.PathValue("forge"), in)
	return c.ok(Link{string(c.Site) + forges.SetupPath + "?state=" + state}, err)
}

func (c *call) listDeliveries() error {
	return list(c, "deliveries", func(page database.Page) ([]triggers.Delivery, int, error) {
		return triggers.Deliveries(c.ctx, c.DB, c.repository, page)
	})
}

func (c *call) approve() error {
	run, err := c.run()
	if err != nil {
		return err
	}
	return c.reply(http.StatusCreated, struct{}{}, c.Approve(c.ctx, run.ID, c.token.Name))
}

func (c *call) listSigningKeys() error {
	keys, err := c.Issuer.Keys(c.ctx)
	return listAll(c, "keys", keys, err, asIs)
}

func (c *call) replaceSigningKeys() error { return c.done(c.Issuer.Replace(c.ctx)) }
