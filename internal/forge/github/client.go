package github

import (
	"baton/internal/forge"
	"baton/internal/workflow/expr"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-github/v93/github"
)

// site is what an App and a plain token have in common.
type site struct {
	root          string
	webhookSecret string
	// bot is the login under which an App acts, and appID its number.
	bot   string
	appID int64
	// token returns one for Baton's own use of a repository. Stale is one that GitHub has just refused.
	token func(ctx context.Context, repository, stale string) (string, error)
}

// New returns a forge.App if the credentials are an App's.
func New(address *url.URL, credentials forge.Credentials) (forge.Forge, error) {
	s := &site{root: APIRoot(address) + "/", webhookSecret: credentials.WebhookSecret}
	if credentials.AppID != 0 {
		return newApp(s, credentials)
	}
	s.token = func(context.Context, string, string) (string, error) { return credentials.Token, nil }
	return statuses{s}, nil
}

// Probe fails unless GitHub knows a plain token.
func Probe(ctx context.Context, address *url.URL, token string) error {
	return (&site{root: APIRoot(address) + "/"}).bearing(token, func(client *github.Client) error {
		_, _, err := client.Meta.Get(ctx)
		return err
	})
}

func (s *site) client(token string) (*github.Client, error) {
	// The outbox keeps to the rate limits, across restarts and servers.
	options := []github.ClientOptionsFunc{github.WithURLs(&s.root, nil), github.WithTimeout(forge.Timeout), github.WithUserAgent("baton"), github.WithDisableRateLimitCheck()}
	if token != "" {
		options = append(options, github.WithAuthToken(token))
	}
	return github.NewClient(options...)
}

// bearing makes requests with one token.
func (s *site) bearing(token string, ask func(*github.Client) error) error {
	client, err := s.client(token)
	if err != nil {
		return err
	}
	return refusalOf(ask(client))
}

// in makes requests about a repository, and once more if the token has expired or been revoked.
func (s *site) in(ctx context.Context, repository string, ask func(client *github.Client, owner, name string) error) error {
	owner, name, _ := strings.Cut(repository, "/")
	for stale := ""; ; {
		token, err := s.token(ctx, repository, stale)
		if err != nil {
			return err
		}
		err = s.bearing(token, func(client *github.Client) error { return ask(client, owner, name) })
		if forge.StatusOf(err) != http.StatusUnauthorized || stale != "" || s.appID == 0 {
			return err
		}
		stale = token
	}
}

// refusalOf follows GitHub's advice: wait for Retry-After, or else for the reset, or else a minute.
func refusalOf(err error) error {
	limited := func(wait time.Duration) error {
		return &forge.Error{
			Status:  http.StatusTooManyRequests,
			RetryAt: time.Now().Add(min(max(wait, time.Second), time.Hour)),
		}
	}
	if primary, ok := errors.AsType[*github.RateLimitError](err); ok {
		return limited(time.Until(primary.Rate.Reset.Time) + time.Second)
	} else if secondary, ok := errors.AsType[*github.AbuseRateLimitError](err); ok && secondary.RetryAfter != nil {
		return limited(*secondary.RetryAfter)
	} else if ok {
		return limited(time.Minute)
	}
	answer, ok := errors.AsType[*github.ErrorResponse](err)
	if !ok {
		return err
	}
	if wait, err := time.ParseDuration(answer.Response.Header.Get("Retry-After") + "s"); err == nil {
		return limited(wait)
	} else if answer.Response.StatusCode == http.StatusTooManyRequests || strings.Contains(answer.Message, "secondary rate limit") {
		return limited(time.Minute)
	}
	message := answer.Message
	for _, detail := range answer.Errors {
		message += "; " + strings.Join(strings.Fields(detail.Field+" "+detail.Code+" "+detail.Message), " ")
	}
	return &forge.Error{Status: answer.Response.StatusCode, Message: message}
}

// send is for JSON that must pass through whole, which the library's types would trim.
func send(ctx context.Context, client *github.Client, method, route string, in, out any) (*github.Response, error) {
	request, err := client.NewRequest(ctx, method, route, in)
	if err != nil {
		return nil, err
	}
	return client.Do(request, out)
}

func (s *site) Repository(ctx context.Context, repository string) (*expr.Object, error) {
	var described expr.Value
	err := s.in(ctx, repository, func(client *github.Client, _, _ string) error {
		_, err := send(ctx, client, http.MethodGet, "repos/"+repository, nil, &described)
		return err
	})
	facts := expr.NewObject()
	for name, value := range described.Object().All() {
		if name != "temp_clone_token" && name != "permissions" { // which are the asker's own
			facts.Set(name, value)
		}
	}
	return facts, err
}

func (s *site) GitCredentials(ctx context.Context, repository string) (string, error) {
	token, err := s.token(ctx, repository, "")
	return "x-access-token:" + token, err
}

func (s *site) MayWrite(ctx context.Context, repository, login string) (may bool, err error) {
	err = s.in(ctx, repository, func(client *github.Client, owner, name string) error {
		level, _, err := client.Repositories.GetPermissionLevel(ctx, owner, name, url.PathEscape(login))
		may = level.GetPermission() == "admin" || level.GetPermission() == "write" // which includes maintain
		return err
	})
	if forge.StatusOf(err) == http.StatusNotFound {
		return false, nil
	}
	return may, err
}
