package fakegithub

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"
)

// Webhook is a request that GitHub would send.
type Webhook struct {
	ID, Event, Signature string
	Body                 []byte
}

// Sign makes a signed webhook from a sender, about the repository, unless the payload names another.
func (h *Hub) Sign(event, sender string, payload Object) Webhook {
	payload = maps.Clone(payload)
	if payload["repository"] == nil {
		payload["repository"] = h.repository()
	}
	payload["sender"] = Object{"login": sender, "id": 1000 + len(sender)}
	body, _ := json.Marshal(payload) // Plain data always encodes.
	mac := hmac.New(sha256.New, []byte(Secret))
	mac.Write(body)
	return Webhook{ID: rand.Text(), Event: event, Signature: fmt.Sprintf("sha256=%x", mac.Sum(nil)), Body: body}
}

// Post sends a webhook as anyone could, and returns the answer's status, or 0.
func (h *Hub) Post(w Webhook) int {
	var url string
	h.With(func(s *State) { url = s.Webhook })
	r, err := http.NewRequestWithContext(h.tb.Context(), http.MethodPost, url, bytes.NewReader(w.Body))
	if err != nil {
		h.tb.Fatal(err)
	}
	r.Close = true
	r.Header = http.Header{
		"Content-Type":        {"application/json"},
		"X-Github-Delivery":   {w.ID},
		"X-Github-Event":      {w.Event},
		"X-Hub-Signature-256": {w.Signature},
	}
	answer, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0
	}
	defer answer.Body.Close()
	return answer.StatusCode
}

// Send delivers an event once, and keeps a record of how that went.
func (h *Hub) Send(event, sender string, payload Object) Webhook {
	w := h.Sign(event, sender, payload)
	status := h.Post(w)
	h.With(func(s *State) {
		s.deliveries = slices.Insert(s.deliveries, 0, Object{
			"id":           len(s.deliveries) + 1,
			"guid":         w.ID,
			"event":        event,
			"action":       payload["action"],
			"status_code":  status,
			"delivered_at": time.Now().Format(time.RFC3339),
			"request":      Object{"payload": json.RawMessage(w.Body)},
		})
	})
	return w
}
