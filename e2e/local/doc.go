// Package local tests `baton run`, `plan` and `check` on one machine: steps, actions, downloads, artifacts,
// caches, limits and cancelling.
package local
