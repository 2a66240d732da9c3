// Package bench measures Baton beside plain bash, act and actionlint doing the same work. See docs/performance.md.
package bench
