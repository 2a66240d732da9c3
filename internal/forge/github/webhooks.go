package github

import (
	"baton/internal/forge"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/google/go-github/v93/github"
)

// approveButton names the action of a check that waits for approval.
const approveButton = "approve"

func (s *site) Receive(header http.Header, body []byte) (forge.Delivery, error) {
	if s.webhookSecret == "" || github.ValidateSignature(header.Get(github.SHA256SignatureHeader), body, []byte(s.webhookSecret)) != nil {
		return forge.Delivery{}, forge.ErrForged
	}
	return s.delivery(header.Get(github.DeliveryIDHeader), header.Get(github.EventTypeHeader), body)
}

func (s *site) delivery(id, event string, body []byte) (forge.Delivery, error) {
	payload, err := forge.ParsePayload(body)
	d := forge.Delivery{ID: id, Event: event, Payload: payload}
	at := payload.Value().At
	// As on GitHub, a job's token can start runs in this one way.
	d.Own = s.bot != "" && at("sender", "login").String() == s.bot && event != "repository_dispatch"
	if (event == "check_run" || event == "check_suite") && s.appID != 0 && at(event, "app", "id").String() == strconv.FormatInt(s.appID, 10) {
		d.Event = ""
		switch at("action").String() {
		case "rerequested":
			d.Event = forge.RerunEvent
		case "requested_action":
			d.Event = map[string]string{approveButton: forge.ApproveEvent}[at("requested_action", "identifier").String()]
		}
	}
	return d, err
}

// Missed reads GitHub's record of deliveries, which goes back three days. GitHub itself never sends one again.
func (a *app) Missed(ctx context.Context, since time.Time, wanted func(id string) bool, keep func(forge.Delivery) error) error {
	var failed []*github.HookDelivery
	err := a.asApp(func(client *github.Client) error {
		for listed, err := range client.Apps.ListHookDeliveriesIter(ctx, &github.ListCursorOptions{PerPage: perPage}) {
			if err != nil || listed.GetDeliveredAt().Before(since) {
				return err
			}
			isEcho := listed.GetEvent() == "check_run" && (listed.GetAction() == "created" || listed.GetAction() == "completed")
			if status := listed.GetStatusCode(); (status < 200 || status > 299) && !isEcho {
				failed = append(failed, listed)
			}
		}
		return nil
	})
	for _, listed := range slices.Backward(failed) {
		if err != nil || !wanted(listed.GetGUID()) {
			continue
		}
		err = a.asApp(func(client *github.Client) error {
			whole, _, err := client.Apps.GetHookDelivery(ctx, listed.GetID())
			if err != nil || whole.GetRequest().RawPayload == nil {
				return err
			}
			if d, err := a.delivery(whole.GetGUID(), whole.GetEvent(), *whole.Request.RawPayload); err == nil {
				return keep(d)
			}
			return nil // one that is no object must not hold up the rest
		})
	}
	return err
}
