package job

import (
	"baton/internal/sandbox"
	"sync"
)

// Services are the artifact and cache services.
type Services interface {
	// Grant is called when a job first runs an action that could use them.
	Grant(spec *Spec) (Grant, error)
}

// Grant is one job's access to the services.
type Grant struct {
	// Address is host:port, for plain HTTP.
	Address, Token, CacheMode string
	Revoke                    func() error
}

// serviceGrant asks for the job's Grant when that is first needed. It is safe for concurrent use.
type serviceGrant struct {
	services Services
	spec     *Spec
	secrets  *redactor

	mu      sync.Mutex
	granted *Grant
}

func (g *serviceGrant) get() (*Grant, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.granted != nil {
		return g.granted, nil
	}
	grant, err := g.services.Grant(g.spec)
	if err != nil {
		return nil, err
	}
	g.secrets.add(grant.Token)
	g.granted = &grant
	return g.granted, nil
}

// connect gives an action's process the job's access to the services. As on GitHub, `run` steps get none.
func (g *serviceGrant) connect(command *sandbox.Command) error {
	grant, err := g.get()
	if err != nil {
		return err
	}
	base := "http://" + grant.Address + "/"
	command.Service = grant.Address
	command.Env = append(command.Env,
		"ACTIONS_RUNTIME_TOKEN="+grant.Token,
		"ACTIONS_CACHE_MODE="+grant.CacheMode,
		"ACTIONS_RUNTIME_URL="+base,
		"ACTIONS_RESULTS_URL="+base,
		"ACTIONS_CACHE_URL="+base,
	)
	return nil
}

// revoke ends the job's access, if it was ever granted.
func (g *serviceGrant) revoke() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.granted == nil {
		return nil
	}
	return g.granted.Revoke()
}
