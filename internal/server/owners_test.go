package server_test

import (
	"baton/internal/testenv"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// owners lists the tables that each package owns, by its folder under internal/. Only the owner writes a table.
func owners() map[string][]string {
	return map[string][]string{
		"storage/database":        {"settings", "counters", "last_id"},
		"storage/artifact":        {"artifacts"},
		"storage/cache":           {"caches"},
		"server/identity/access":  {"tokens", "sessions", "audit"},
		"server/identity/secrets": {"secrets", "variables"},
		"server/identity/oidc":    {"signing_keys"},
		"server/repos":            {"repositories", "refs", "workflows", "environments"},
		"server/repos/mirror":     {"shared_commits"},
		"server/triggers":         {"deliveries", "schedules"},
		"server/forges":           {"forges", "job_tokens"},
		"server/forges/checks":    {"checks"},
		"server/runs/logstore":    {"log_parts", "logs_to_pack"},
		"server/runs/store": {
			"runs", "earlier_attempts", "bundles", "plans", "run_events", "pins", "reviews",
			"group_members", "jobs", "runners", "leases", "passes",
			"plan_parts", "job_changes", "summaries", "results_with_summaries",
		},
	}
}

// literal is a string literal in the code of the server or its storage.
type literal struct {
	// folder is that of its package, under internal/.
	folder, position, text string
}

func literals(t *testing.T) []literal {
	t.Helper()
	internal := os.DirFS(filepath.Join(testenv.Root(), "internal"))
	var found []literal
	visit := func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || strings.HasSuffix(name, "_templ.go") {
			return nil
		}
		text, err := fs.ReadFile(internal, name)
		if err != nil {
			return err
		}
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, name, text, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if lit, ok := node.(*ast.BasicLit); ok && lit.Kind == token.STRING {
				position := positions.Position(lit.Pos()).String()
				found = append(found, literal{folder: path.Dir(name), position: position, text: lit.Value})
			}
		}
		return nil
	}
	for _, top := range []string{"server", "storage"} {
		if err := fs.WalkDir(internal, top, visit); err != nil {
			t.Fatal(err)
		}
	}
	return found
}

func TestOnlyItsOwnerWritesATable(t *testing.T) {
	write := regexp.MustCompile(`\b(?:INSERT INTO|DELETE FROM|UPDATE) ([a-z_]+)`)
	writes := 0
	for _, l := range literals(t) {
		for _, match := range write.FindAllStringSubmatch(l.text, -1) {
			writes++
			table := match[1]
			if !slices.Contains(owners()[l.folder], table) {
				t.Errorf("%s writes %s, which its package does not own", l.position, table)
			}
		}
	}
	if writes == 0 {
		t.Error("no write was found, so this test checks nothing")
	}
}

func TestOnlyOwnersHaveSQL(t *testing.T) {
	// The second half matches a condition on its own, such as "run_id = $1" or "name = ?".
	sql := regexp.MustCompile(`\b(SELECT|INSERT INTO|DELETE FROM|UPDATE|WHERE) |\w [=<>]+ (\$\d|\?)`)
	for _, l := range literals(t) {
		if owners()[l.folder] == nil && sql.MatchString(l.text) {
			t.Errorf("%s has SQL; give the package that owns the table a named query for it", l.position)
		}
	}
}

func TestEveryTableHasOneOwner(t *testing.T) {
	migrations, err := filepath.Glob(filepath.Join(testenv.Root(), "internal", "storage", "database", "migrations", "*.sql"))
	if err != nil {
		t.Fatal(err)
	}
	creation := regexp.MustCompile(`CREATE TABLE (\w+)`)
	var created []string
	for _, migration := range migrations {
		text, err := os.ReadFile(migration)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range creation.FindAllStringSubmatch(string(text), -1) {
			created = append(created, match[1])
		}
	}

	owned := slices.Concat(slices.Collect(maps.Values(owners()))...)
	slices.Sort(created)
	slices.Sort(owned)
	if !slices.Equal(created, owned) {
		t.Errorf("the migrations create\n%v\nbut the owners have\n%v", created, owned)
	}
}
