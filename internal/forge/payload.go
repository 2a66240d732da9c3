package forge

import (
	"baton/internal/base/jsonscan"
	"baton/internal/workflow/expr"
	"encoding/json"
	"errors"
	"fmt"
)

// Limits on a payload. A push is shortened before they apply.
const (
	maxPayloadSize   = 4 << 20
	maxPayloadValues = 200_000
)

const (
	// largePush is the size from which a push loses its lists of files. Each of an event's runs has a copy of the payload.
	largePush = 1 << 20
	// keptCommits is how many commits are left to a push that is still past the limits.
	keptCommits = 100
)

var errNoObject = errors.New("the webhook's body is not a JSON object; set its content type to application/json")

// NewDelivery reads a webhook whose origin has been checked. It fails if the body is no JSON object.
func NewDelivery(id, event string, body []byte) (Delivery, error) {
	payload, refusal := ParsePayload(event, body)
	if refusal == nil {
		return Delivery{ID: id, Event: event, Payload: payload}, nil
	}

	var outline struct {
		Repository struct {
			ID       int64  `json:"id"`
			FullName string `json:"full_name"`
		} `json:"repository"`
	}
	if errors.Is(refusal, errNoObject) || json.Unmarshal(body, &outline) != nil {
		return Delivery{}, refusal
	}
	repository := expr.NewObject().
		Set("id", expr.Number(float64(outline.Repository.ID))).
		SetString("full_name", outline.Repository.FullName)
	return Delivery{ID: id, Event: event, Payload: expr.NewObject().Set("repository", repository.Value()), Refusal: refusal}, nil
}

// ParsePayload reads the payload of an event. It refuses one that is too large before it spends the memory.
func ParsePayload(event string, text []byte) (*expr.Object, error) {
	if !json.Valid(text) {
		return nil, errNoObject
	}
	if event == "push" {
		text = shortenPush(text)
	}
	if !fits(text) {
		const refusal = "its payload has more than %d MiB or %d values; send less with the event, and fetch the rest in a job"
		return nil, fmt.Errorf(refusal, maxPayloadSize>>20, maxPayloadValues)
	}

	value, err := expr.ParseJSON(string(text))
	if err != nil {
		return nil, fmt.Errorf("its payload cannot be read: %w", err)
	}
	if value.Object() == nil {
		return nil, errNoObject
	}
	return value.Object(), nil
}

// shortenPush leaves out what makes the payload of a push large. What was pushed is in the repository.
func shortenPush(text []byte) []byte {
	if len(text) > largePush || !fits(text) {
		// GitHub Actions never gives a workflow these lists.
		for _, list := range []string{"added", "modified", "removed"} {
			text = jsonscan.CutArrays(text, list, 0)
		}
	}
	if !fits(text) {
		text = jsonscan.CutArrays(text, "commits", keptCommits)
	}
	return text
}

func fits(payload []byte) bool {
	return len(payload) <= maxPayloadSize && jsonscan.Values(payload) <= maxPayloadValues
}
