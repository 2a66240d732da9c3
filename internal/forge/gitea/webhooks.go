package gitea

import (
	"baton/internal/forge"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
)

// reviewStates maps Gitea's events for reviews to the state of the review in GitHub's one event for them all.
var reviewStates = map[string]string{
	"pull_request_approved": "approved",
	"pull_request_rejected": "changes_requested",
	"pull_request_comment":  "commented",
}

// renamedActions maps Gitea's values of a payload's `action` to GitHub's, where they differ.
var renamedActions = map[string]string{
	"synchronized":  "synchronize",
	"label_updated": "labeled",
	"label_cleared": "unlabeled",
	"reviewed":      "submitted",
	"updated":       "edited",
}

// Receive reads a webhook, and translates the names that differ from GitHub's.
func (f Forge) Receive(header http.Header, body []byte) (forge.Delivery, error) {
	if !f.isSigned(header, body) {
		return forge.Delivery{}, forge.ErrForged
	}
	d, err := forge.NewDelivery(header.Get("X-Gitea-Delivery"), header.Get("X-Gitea-Event"), body)
	if err != nil {
		return forge.Delivery{}, err
	}

	payload := d.Payload
	if state, ok := reviewStates[d.Event]; ok {
		d.Event = "pull_request_review"
		review := payload.Get("review").Object().Clone()
		review.SetString("state", state)
		review.Set("body", review.Get("content"))
		payload.Set("review", review.Value())
	}
	if action, ok := renamedActions[payload.Get("action").String()]; ok {
		payload.SetString("action", action)
	}
	return d, nil
}

// isSigned reports whether a webhook has the signature of the forge's secret. Without a secret, none has.
func (f Forge) isSigned(header http.Header, body []byte) bool {
	if f.Credentials.WebhookSecret == "" {
		return false
	}
	mac := hmac.New(sha256.New, []byte(f.Credentials.WebhookSecret))
	mac.Write(body)
	want := hex.EncodeToString(mac.Sum(nil))
	return hmac.Equal([]byte(header.Get("X-Gitea-Signature")), []byte(want))
}
