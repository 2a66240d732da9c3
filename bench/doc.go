// Package bench measures Baton beside plain bash doing the same work. See docs/performance.md.
package bench
