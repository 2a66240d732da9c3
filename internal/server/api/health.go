package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// Health knows what is wrong with the server.
type Health interface {
	// Ping returns an error if the server cannot reach its database.
	Ping(ctx context.Context) error
	// Problems returns lines that anyone may read.
	Problems() []string
}

// checkHealth succeeds as long as the server can answer requests, so that a full disk does not take its pages away too.
// Its text is "ok" only if nothing is wrong.
func (a *API) checkHealth(c *call) error {
	if err := a.Health.Ping(c.ctx); err != nil {
		return err
	}
	writeProblems(c.w, http.StatusOK, a.Health.Problems())
	return nil
}

// checkReadiness succeeds only if nothing is wrong.
func (a *API) checkReadiness(c *call) error {
	const patience = 3 * time.Second
	ctx, stop := context.WithTimeout(c.ctx, patience)
	defer stop()

	problems := a.Health.Problems()
	if a.Health.Ping(ctx) != nil {
		problems = append(problems, "the database does not answer")
	}
	writeProblems(c.w, http.StatusServiceUnavailable, problems)
	return nil
}

// writeProblems answers "ok" if there are no problems. Otherwise it lists them, with a status.
func writeProblems(w http.ResponseWriter, status int, problems []string) {
	w.Header().Set("Content-Type", plainText)
	if len(problems) == 0 {
		fmt.Fprintln(w, "ok")
		return
	}
	w.WriteHeader(status)
	fmt.Fprintln(w, strings.Join(problems, "\n"))
}
