// Package pages tests the web pages and signing in, over HTTP and in Chromium.
package pages
