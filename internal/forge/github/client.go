// Package github is the forge for github.com and Enterprise Server. It also reads runs of GitHub Actions.
package github

import (
	"baton/internal/forge"
	"baton/internal/workflow/expr"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-github/v93/github"
)

// perPage is the most items that GitHub puts on a page.
const perPage = 100

// site is what an App and a plain token have in common.
type site struct {
	// root is the address of the REST API, with a slash at its end.
	root          string
	webhookSecret string
	// bot is the login under which an App acts, and appID its number.
	bot   string
	appID int64
	// token returns a token for Baton's own use of a repository. Stale, if not empty, is one that GitHub has just refused.
	token func(ctx context.Context, repository forge.Repository, stale string) (string, error)
}

// APIRoot returns the address of the REST API of a GitHub site.
func APIRoot(site *url.URL) string {
	if host := site.Host; host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		return "https://api." + host
	}
	return strings.TrimSuffix(site.String(), "/") + "/api/v3"
}

func newSite(address *url.URL) *site { return &site{root: APIRoot(address) + "/"} }

// New returns the forge at an address. It is also a forge.App if the credentials are an App's.
func New(address *url.URL, credentials forge.Credentials) (forge.Forge, error) {
	s := newSite(address)
	s.webhookSecret = credentials.WebhookSecret
	if credentials.AppID != 0 {
		return newApp(s, credentials)
	}
	s.token = func(context.Context, forge.Repository, string) (string, error) { return credentials.Token, nil }
	return statuses{s}, nil
}

// Probe fails unless GitHub knows a plain token.
func Probe(ctx context.Context, address *url.URL, token string) error {
	return newSite(address).bearing(token, func(client *github.Client) error {
		_, _, err := client.Meta.Get(ctx)
		return err
	})
}

func (s *site) client(token string) (*github.Client, error) {
	options := []github.ClientOptionsFunc{
		github.WithURLs(&s.root, nil),
		github.WithTimeout(forge.Timeout),
		github.WithUserAgent("baton"),
		github.WithDisableRateLimitCheck(), // The outbox keeps to the rate limits, across restarts and servers.
	}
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

// in makes requests about a repository. An App makes them once more, with a new token, if its token has expired or been revoked.
func (s *site) in(
	ctx context.Context, repository forge.Repository, ask func(client *github.Client, owner, name string) error,
) error {
	owner, name, _ := strings.Cut(repository.Name, "/")
	stale := ""
	for {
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

// rateLimited returns the refusal that asks for a wait. The wait is at least a second, and at most an hour.
func rateLimited(wait time.Duration) error {
	wait = min(max(wait, time.Second), forge.LongestWait)
	return &forge.Error{Status: http.StatusTooManyRequests, RetryAt: time.Now().Add(wait)}
}

// refusalOf turns the library's error for an answer into a forge.Error, and returns any other error as it is.
// For a rate limit it follows GitHub's advice: wait for Retry-After, or else for the reset, or else a minute.
func refusalOf(err error) error {
	if primary, ok := errors.AsType[*github.RateLimitError](err); ok {
		return rateLimited(time.Until(primary.Rate.Reset.Time) + time.Second)
	}
	if secondary, ok := errors.AsType[*github.AbuseRateLimitError](err); ok {
		if secondary.RetryAfter != nil {
			return rateLimited(*secondary.RetryAfter)
		}
		return rateLimited(time.Minute)
	}

	answer, ok := errors.AsType[*github.ErrorResponse](err)
	if !ok {
		return err
	}
	if wait, err := time.ParseDuration(answer.Response.Header.Get("Retry-After") + "s"); err == nil {
		return rateLimited(wait)
	}
	if answer.Response.StatusCode == http.StatusTooManyRequests || strings.Contains(answer.Message, "secondary rate limit") {
		return rateLimited(time.Minute)
	}

	message := answer.Message
	for _, detail := range answer.Errors {
		message += "; " + strings.Join(strings.Fields(detail.Field+" "+detail.Code+" "+detail.Message), " ")
	}
	return &forge.Error{Status: answer.Response.StatusCode, Message: message}
}

// send makes a request with JSON that must pass through whole, which the library's types would trim.
func send(ctx context.Context, client *github.Client, method, route string, in, out any) (*github.Response, error) {
	request, err := client.NewRequest(ctx, method, route, in)
	if err != nil {
		return nil, err
	}
	return client.Do(request, out)
}

// Repository implements forge.Forge.
func (s *site) Repository(ctx context.Context, repository forge.Repository) (*expr.Object, error) {
	return s.describe(ctx, repository, "repos/"+repository.Name)
}

// RepositoryByID implements forge.Forge. Its route is not in GitHub's manual, but GitHub redirects a former name to it.
func (s *site) RepositoryByID(ctx context.Context, repository forge.Repository) (*expr.Object, error) {
	return s.describe(ctx, repository, fmt.Sprint("repositories/", repository.ID))
}

func (s *site) describe(ctx context.Context, repository forge.Repository, route string) (*expr.Object, error) {
	var described expr.Value
	err := s.in(ctx, repository, func(client *github.Client, _, _ string) error {
		_, err := send(ctx, client, http.MethodGet, route, nil, &described)
		return err
	})
	if err != nil {
		return nil, err
	}

	facts := expr.NewObject()
	for name, value := range described.Object().All() {
		// These two belong to whoever asks, and not to the repository.
		if name != "temp_clone_token" && name != "permissions" {
			facts.Set(name, value)
		}
	}
	return facts, nil
}

// GitCredentials implements forge.Forge.
func (s *site) GitCredentials(ctx context.Context, repository forge.Repository) (string, error) {
	token, err := s.token(ctx, repository, "")
	if err != nil {
		return "", err
	}
	return "x-access-token:" + token, nil
}

// MayWrite implements forge.Forge.
func (s *site) MayWrite(ctx context.Context, repository forge.Repository, login string) (bool, error) {
	var permission string
	err := s.in(ctx, repository, func(client *github.Client, owner, name string) error {
		level, _, err := client.Repositories.GetPermissionLevel(ctx, owner, name, url.PathEscape(login))
		if err != nil {
			return err
		}
		permission = level.GetPermission()
		return nil
	})
	if forge.StatusOf(err) == http.StatusNotFound {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	// GitHub reports the role "maintain" as "write".
	return permission == "admin" || permission == "write", nil
}
