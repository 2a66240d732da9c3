package workflow

import (
	"baton/internal/workflow/schema"
	"strings"
)

// Access is a level of permission.
type Access uint8

// The levels, from least to most.
const (
	NoAccess Access = iota
	Read
	Write
)

func (a Access) String() string { return [...]string{"none", "read", "write"}[a] }

// The permission scopes, by the levels that they have.
const (
	readWriteScopes = "actions artifact-metadata attestations checks code-quality contents deployments discussions drives " +
		"issues packages pages pull-requests repository-projects security-events statuses"
	writeOnlyScopes = "id-token copilot-requests"
	readOnlyScopes  = "models vulnerability-alerts"
	allScopes       = readWriteScopes + " " + writeOnlyScopes + " " + readOnlyScopes
)

// Permissions is what a job's token may do.
type Permissions struct {
	// Rest applies to every scope that Scopes lacks, as `read-all` and `write-all` set it.
	Rest   Access
	Scopes map[string]Access
}

// Of returns the access to one scope.
func (p *Permissions) Of(scope string) Access {
	if access, ok := p.Scopes[scope]; ok {
		return access
	}
	return p.Rest
}

// PermissiveDefault is the most that a repository's settings can grant to a workflow that sets no permissions.
func PermissiveDefault() *Permissions {
	return &Permissions{Rest: Write, Scopes: map[string]Access{"id-token": NoAccess}}
}

// RestrictedDefault is the least that a repository's settings can grant to a workflow that sets no permissions.
func RestrictedDefault() *Permissions {
	return &Permissions{Scopes: map[string]Access{"contents": Read, "packages": Read}}
}

// Levels returns the level of each scope that has any access. No level is higher than most.
func (p *Permissions) Levels(most Access) map[string]string {
	levels := map[string]string{}
	for scope := range strings.FieldsSeq(allScopes) {
		access := min(p.Of(scope), most)
		if strings.Contains(readOnlyScopes, scope) {
			access = min(access, Read)
		}
		if access == Write || access == Read && !strings.Contains(writeOnlyScopes, scope) {
			levels[scope] = access.String()
		}
	}
	return levels
}

// Within returns the permissions that both p and limit allow.
func (p *Permissions) Within(limit *Permissions) *Permissions {
	both := &Permissions{Rest: min(p.Rest, limit.Rest), Scopes: map[string]Access{}}
	for _, scopes := range []map[string]Access{p.Scopes, limit.Scopes} {
		for scope := range scopes {
			both.Scopes[scope] = min(p.Of(scope), limit.Of(scope))
		}
	}
	return both
}

// beyond lists the scopes in which p asks for more than limit, as requested and as allowed.
func (p *Permissions) beyond(limit *Permissions) (requested, allowed []string) {
	for scope := range strings.FieldsSeq(allScopes) {
		want := p.Of(scope)
		if strings.Contains(readOnlyScopes, scope) {
			want = min(want, Read)
		}
		if want > limit.Of(scope) && (want == Write || !strings.Contains(writeOnlyScopes, scope)) {
			requested = append(requested, scope+": "+want.String())
			allowed = append(allowed, scope+": "+limit.Of(scope).String())
		}
	}
	return requested, allowed
}

func convertPermissions(n *schema.Node) *Permissions {
	if n == nil {
		return nil
	}
	levels := map[string]Access{"read": Read, "read-all": Read, "write": Write, "write-all": Write}
	p := &Permissions{Rest: levels[n.Text()], Scopes: map[string]Access{}}
	for scope, level := range n.Entries() {
		p.Scopes[scope.Text()] = levels[level.Text()]
	}
	return p
}

func permissionsType() *schema.Type {
	scopes := fields{}
	for names, levels := range map[string]*schema.Type{
		readWriteScopes: schema.OneOf("read", "write", "none"),
		writeOnlyScopes: schema.OneOf("write", "none"),
		readOnlyScopes:  schema.OneOf("read", "none"),
	} {
		for scope := range strings.FieldsSeq(names) {
			scopes[scope] = levels
		}
	}
	return schema.OneOf("read-all", "write-all").Or(schema.Struct(scopes))
}
