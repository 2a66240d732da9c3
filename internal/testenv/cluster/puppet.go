//go:build unix

package cluster

import (
	"baton/internal/engine/result"
	"baton/internal/protocol/rpc"
	"baton/internal/protocol/task"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
)

// Puppet speaks a runner's protocol over a connection of its own, and runs nothing.
type Puppet struct {
	rpc.RunnerServiceClient
	cluster    *Cluster
	transport  http.Transport
	token, key string
	session    int64
}

// Leased decorates the task of a job with the lease under which a puppet holds it.
type Leased struct {
	task.Task
	Lease int64
}

// Puppet registers a puppet as a runner with one slot.
func (c *Cluster) Puppet(name string, labels ...string) *Puppet {
	c.Helper()
	p := &Puppet{cluster: c, token: c.RunnerToken(), key: rand.Text()}
	transport := connecthttp.NewTransport(p, c.URL, connecthttp.WithReadMaxBytes(rpc.MaxMessage))
	p.RunnerServiceClient = rpc.NewRunnerServiceClient(connect.NewClient(transport))
	registered, err := p.Register(c.Context(), &rpc.RegisterRequest{Name: name, Labels: labels, Slots: 1})
	if err != nil {
		c.Fatal(err)
	}
	p.session = registered.Session
	c.Cleanup(p.transport.CloseIdleConnections)
	return p
}

// Do implements connecthttp.HTTPClient.
func (p *Puppet) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer "+p.token)
	request.Header.Set(rpc.KeyHeader, p.key)
	return p.transport.RoundTrip(request)
}

// Await polls until the puppet gets a job.
func (p *Puppet) Await(ctx context.Context) (Leased, error) {
	for {
		answer, err := p.Poll(ctx, &rpc.PollRequest{Session: p.session})
		if err != nil {
			return Leased{}, err
		}
		if len(answer.Assignments) == 0 {
			continue
		}

		leased := Leased{Lease: answer.Assignments[0].Lease}
		if err := json.Unmarshal(answer.Assignments[0].Task, &leased.Task); err != nil {
			return Leased{}, fmt.Errorf("decode the task of lease %d: %w", leased.Lease, err)
		}
		return leased, nil
	}
}

// Renew polls once, without waiting for a job.
func (p *Puppet) Renew() error {
	_, err := p.Poll(p.cluster.Context(), &rpc.PollRequest{Session: p.session, Hurry: true})
	return err
}

// Take waits for a job, and ends the test if none comes.
func (p *Puppet) Take() Leased {
	p.cluster.Helper()
	ctx, done := context.WithTimeout(p.cluster.Context(), patience())
	defer done()
	l, err := p.Await(ctx)
	if err != nil {
		p.cluster.Fatal(err)
	}
	return l
}

// End reports a job's result.
func (p *Puppet) End(lease int64, outcome result.Job) error {
	encoded, err := json.Marshal(outcome)
	if err != nil {
		return err
	}
	_, err = p.Report(p.cluster.Context(), &rpc.ReportRequest{Lease: lease, Job: encoded})
	return err
}

// Succeed ends a job, with the lines as its whole log.
func (p *Puppet) Succeed(lease int64, lines ...byte) error {
	_, err := p.Report(p.cluster.Context(), &rpc.ReportRequest{
		Lease: lease,
		Log:   lines,
		Job:   []byte(`{"conclusion": "success", "steps": [{"number": 1, "name": "work", "conclusion": "success"}]}`),
	})
	return err
}
