package github

import (
	"baton/internal/forge"
	"context"
	"encoding/json"
	"net/url"
	"strings"

	"github.com/google/go-github/v93/github"
)

// Manifest describes an App for GitHub to make.
type Manifest struct {
	Name, Homepage, Webhook string
	// Redirect is where GitHub sends the browser afterwards, with a code.
	Redirect string
}

// Form returns where a browser must post the manifest, and the value of the field "manifest". Organization is empty for a personal App.
func (m Manifest) Form(address *url.URL, organization, state string) (action, manifest string) {
	// These bound every GITHUB_TOKEN. As on GitHub, none can change a workflow.
	permissions := map[string]string{"metadata": "read", "merge_queues": "read"}
	for scope := range strings.FieldsSeq("actions checks contents deployments discussions issues packages pages pull_requests security_events statuses") {
		permissions[scope] = "write"
	}
	const events = "check_run check_suite create delete deployment deployment_status discussion discussion_comment fork gollum issue_comment issues label merge_group " +
		"milestone page_build public pull_request pull_request_review pull_request_review_comment push registry_package release repository_dispatch status watch"
	text, _ := json.Marshal(map[string]any{ // plain data
		"name":                m.Name,
		"url":                 m.Homepage,
		"redirect_url":        m.Redirect,
		"public":              false,
		"hook_attributes":     map[string]string{"url": m.Webhook},
		"default_permissions": permissions,
		"default_events":      strings.Fields(events),
	})
	page := address.JoinPath("settings/apps/new")
	if organization != "" {
		page = address.JoinPath("organizations", organization, "settings/apps/new")
	}
	page.RawQuery = url.Values{"state": {state}}.Encode()
	return page.String(), string(text)
}

// Convert trades the code, which lasts an hour and works once, for the new App. Install is the page that adds it to repositories.
func Convert(ctx context.Context, address *url.URL, code string) (credentials forge.Credentials, install string, err error) {
	s := site{root: APIRoot(address) + "/"}
	err = s.bearing("", func(client *github.Client) error {
		made, _, err := client.Apps.CompleteAppManifest(ctx, url.PathEscape(code))
		credentials = forge.Credentials{
			AppID:         made.GetID(),
			PrivateKey:    made.GetPEM(),
			Slug:          made.GetSlug(),
			WebhookSecret: made.GetWebhookSecret(),
		}
		install = made.GetHTMLURL() + "/installations/new"
		return err
	})
	if failed, ok := err.(*url.Error); ok { //nolint:errorlint // whose URL holds the code
		err = failed.Err
	}
	return credentials, install, err
}
