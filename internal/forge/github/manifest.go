package github

import (
	"baton/internal/forge"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strings"

	"github.com/google/go-github/v93/github"
)

const (
	// writableScopes bound every GITHUB_TOKEN. As on GitHub, no token can change a workflow.
	writableScopes = "actions checks contents deployments discussions issues packages pages pull_requests " +
		"security_events statuses"
	// subscribedEvents are those for which GitHub sends the App a webhook.
	subscribedEvents = "check_run check_suite create delete deployment deployment_status discussion discussion_comment " +
		"fork gollum issue_comment issues label merge_group milestone page_build public pull_request pull_request_review " +
		"pull_request_review_comment push registry_package release repository repository_dispatch status watch"
)

// Manifest describes an App for GitHub to make.
type Manifest struct {
	Name, Homepage, Webhook string
	// Redirect is where GitHub sends the browser afterwards, with a code.
	Redirect string
}

// Form returns where a browser must post the manifest, and the value of the field "manifest".
// Organization is empty for a personal App.
func (m Manifest) Form(address *url.URL, organization, state string) (action, manifest string) {
	permissions := map[string]string{"metadata": "read", "merge_queues": "read"}
	for scope := range strings.FieldsSeq(writableScopes) {
		permissions[scope] = "write"
	}
	text, _ := json.Marshal(map[string]any{ // Plain data always encodes.
		"name":                m.Name,
		"url":                 m.Homepage,
		"redirect_url":        m.Redirect,
		"public":              false,
		"hook_attributes":     map[string]string{"url": m.Webhook},
		"default_permissions": permissions,
		"default_events":      strings.Fields(subscribedEvents),
	})

	page := address.JoinPath("settings/apps/new")
	if organization != "" {
		page = address.JoinPath("organizations", organization, "settings/apps/new")
	}
	page.RawQuery = url.Values{"state": {state}}.Encode()
	return page.String(), string(text)
}

// Convert trades the code, which lasts an hour and works once, for the new App's credentials.
// Install is the page on which the App is added to repositories.
func Convert(ctx context.Context, address *url.URL, code string) (credentials forge.Credentials, install string, err error) {
	var made *github.AppConfig
	err = newSite(address).bearing("", func(client *github.Client) error {
		made, _, err = client.Apps.CompleteAppManifest(ctx, url.PathEscape(code))
		return err
	})
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return forge.Credentials{}, "", failed.Err // The error's URL holds the code, which is a secret.
	}
	if err != nil {
		return forge.Credentials{}, "", err
	}

	credentials = forge.Credentials{
		AppID:         made.GetID(),
		PrivateKey:    made.GetPEM(),
		Slug:          made.GetSlug(),
		WebhookSecret: made.GetWebhookSecret(),
	}
	return credentials, made.GetHTMLURL() + "/installations/new", nil
}
