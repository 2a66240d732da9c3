// Package forges tests webhooks, pull requests, checks and tokens, with a stand-in for GitHub and a real Gitea.
package forges
