package github

import (
	"baton/internal/forge"
	"baton/internal/workflow/expr"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/google/go-github/v93/github"
)

// approveButton names the action of a check that waits for approval.
const approveButton = "approve"

// Receive implements forge.Forge.
func (s *site) Receive(header http.Header, body []byte) (forge.Delivery, error) {
	if s.webhookSecret == "" {
		return forge.Delivery{}, forge.ErrForged
	}
	signature := header.Get(github.SHA256SignatureHeader)
	if err := github.ValidateSignature(signature, body, []byte(s.webhookSecret)); err != nil {
		return forge.Delivery{}, forge.ErrForged
	}

	d, err := forge.NewDelivery(header.Get(github.DeliveryIDHeader), header.Get(github.EventTypeHeader), body)
	if err != nil {
		return forge.Delivery{}, err
	}
	return s.interpret(d), nil
}

// interpret says what a webhook means to Baton.
func (s *site) interpret(d forge.Delivery) forge.Delivery {
	payload := d.Payload.Value()
	sentByApp := s.bot != "" && payload.At("sender", "login").String() == s.bot
	// As on GitHub, a repository_dispatch is the one event with which a job's token can start runs.
	d.Own = sentByApp && d.Event != "repository_dispatch"
	if s.isAboutOwnCheck(d.Event, payload) {
		d.Event = buttonEvent(payload)
	}
	return d
}

func (s *site) isAboutOwnCheck(event string, payload expr.Value) bool {
	if event != "check_run" && event != "check_suite" {
		return false
	}
	return s.appID != 0 && payload.At(event, "app", "id").String() == strconv.FormatInt(s.appID, 10)
}

// buttonEvent returns the event for the button that was pressed on one of Baton's checks, or "" if none was.
func buttonEvent(payload expr.Value) string {
	switch action := payload.At("action").String(); {
	case action == "rerequested":
		return forge.RerunEvent
	case action == "requested_action" && payload.At("requested_action", "identifier").String() == approveButton:
		return forge.ApproveEvent
	default:
		return ""
	}
}

// Missed reads GitHub's record of deliveries, which goes back three days. GitHub itself never sends one again.
func (a *app) Missed(ctx context.Context, since time.Time, wanted func(id string) bool, keep func(forge.Delivery) error) error {
	failed, err := a.failedDeliveries(ctx, since)
	if err != nil {
		return err
	}
	var refusals []error
	for _, listed := range slices.Backward(failed) {
		if !wanted(listed.GetGUID()) {
			continue
		}
		err := a.replay(ctx, listed.GetID(), keep)
		if forge.StatusOf(err) != 0 { // A refusal may concern only this one, which must not hold up the rest.
			refusals = append(refusals, fmt.Errorf("fetch the webhook %s: %w", listed.GetGUID(), err))
		} else if err != nil {
			return err
		}
	}
	return errors.Join(refusals...)
}

// failedDeliveries lists the deliveries since a moment that Baton did not accept, the latest first.
// It leaves out those that only echo Baton's own changes to checks.
func (a *app) failedDeliveries(ctx context.Context, since time.Time) ([]*github.HookDelivery, error) {
	var failed []*github.HookDelivery
	err := a.asApp(func(client *github.Client) error {
		for listed, err := range client.Apps.ListHookDeliveriesIter(ctx, &github.ListCursorOptions{PerPage: perPage}) {
			if err != nil {
				return err
			}
			if listed.GetDeliveredAt().Before(since) {
				break
			}
			status := listed.GetStatusCode()
			wasAccepted := status >= http.StatusOK && status < http.StatusMultipleChoices
			isEcho := listed.GetEvent() == "check_run" && (listed.GetAction() == "created" || listed.GetAction() == "completed")
			if !wasAccepted && !isEcho {
				failed = append(failed, listed)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return failed, nil
}

// replay fetches one delivery with its payload, and passes it to keep.
func (a *app) replay(ctx context.Context, id int64, keep func(forge.Delivery) error) error {
	return a.asApp(func(client *github.Client) error {
		whole, _, err := client.Apps.GetHookDelivery(ctx, id)
		if err != nil {
			return err
		}
		body := whole.GetRequest().RawPayload
		if body == nil {
			return nil
		}
		d, err := forge.NewDelivery(whole.GetGUID(), whole.GetEvent(), *body)
		if err != nil {
			return nil //nolint:nilerr // A payload that is no object must not hold up the rest.
		}
		return keep(a.interpret(d))
	})
}
