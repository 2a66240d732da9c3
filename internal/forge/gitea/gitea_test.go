package gitea_test

import (
	"baton/internal/engine/result"
	"baton/internal/forge"
	"baton/internal/forge/gitea"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"
	"time"
)

// serve returns a forge whose requests go to a handler on loopback.
func serve(t *testing.T, handler http.HandlerFunc) gitea.Forge {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return gitea.Forge{Address: address, Credentials: forge.Credentials{Token: "t"}}
}

// twoPages answers with a list whose first page links to a second.
func twoPages(first, second string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("page") != "1" {
			_, _ = io.WriteString(w, second)
			return
		}
		w.Header().Set("Link", `<?page=2>; rel="next"`)
		_, _ = io.WriteString(w, first)
	}
}

func signed(secret, event, body string) http.Header {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return http.Header{"X-Gitea-Event": {event}, "X-Gitea-Signature": {hex.EncodeToString(mac.Sum(nil))}}
}

func TestAWebhookNeedsTheSignatureOfASecret(t *testing.T) {
	for secret, signedWith := range map[string]string{"s": "other", "": ""} {
		f := gitea.Forge{Credentials: forge.Credentials{WebhookSecret: secret}}
		if _, err := f.Receive(signed(signedWith, "push", "{}"), []byte("{}")); !errors.Is(err, forge.ErrForged) {
			t.Errorf("with the secret %q: %v", secret, err)
		}
	}
}

func TestAReviewIsPutInGitHubsTerms(t *testing.T) {
	const body = `{"action":"reviewed","review":{"content":"no"}}`
	f := gitea.Forge{Credentials: forge.Credentials{WebhookSecret: "s"}}
	delivery, err := f.Receive(signed("s", "pull_request_rejected", body), []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	got, err := delivery.Payload.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"action":"submitted","review":{"content":"no","state":"changes_requested","body":"no"}}`
	if delivery.Event != "pull_request_review" || string(got) != want {
		t.Errorf("got %s with %s", delivery.Event, got)
	}
}

func TestChangedFilesHasEveryPageAndBothNamesOfARename(t *testing.T) {
	f := serve(t, twoPages(`[{"filename":"a","previous_filename":"a"}]`, `[{"filename":"c","previous_filename":"b"}]`))
	got, err := f.ChangedFiles(t.Context(), repository(), 1)
	if err != nil || !slices.Equal(got, []string{"a", "c", "b"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAPageThatIsCutShortIsAnErrorEvenIfMoreFollow(t *testing.T) {
	f := serve(t, twoPages(`[{"filena`, `[]`))
	if _, err := f.ChangedFiles(t.Context(), repository(), 1); err == nil {
		t.Error("ChangedFiles passes over it")
	}
	if err := f.OpenPulls(t.Context(), repository(), time.Time{}, nil); err == nil {
		t.Error("OpenPulls passes over it")
	}
}

func TestNotFoundIsARefusalExceptForPullRequests(t *testing.T) {
	f := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"message":"no such thing"}`, http.StatusNotFound)
	})
	if _, err := f.Repository(t.Context(), repository()); err == nil || err.Error() != "it answered 404: no such thing" {
		t.Errorf("Repository gives %v", err)
	}
	if err := f.OpenPulls(t.Context(), repository(), time.Time{}, nil); err != nil {
		t.Errorf("OpenPulls gives %v", err)
	}
}

func TestACheckBecomesACommitStatus(t *testing.T) {
	requests := make(chan string, 1)
	f := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- r.Method + " " + r.URL.Path + " " + r.Header.Get("Authorization") + " " + string(body)
		_, _ = io.WriteString(w, "{}")
	})
	check := forge.Check{Repository: repository(), Commit: "c", Name: "lint", Title: "no", State: forge.State(result.Failure)}
	if _, err := f.Publish(t.Context(), check); err != nil {
		t.Fatal(err)
	}
	const want = `POST /api/v1/repos/o/r/statuses/c token t ` +
		`{"context":"lint","description":"no","state":"failure","target_url":""}`
	if got := <-requests; got != want {
		t.Errorf("got %s", got)
	}
}

func repository() forge.Repository { return forge.Repository{Name: "o/r"} }
