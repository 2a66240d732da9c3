//go:build unix

package mirror

import (
	"baton/internal/server/repos"
	"baton/internal/storage/blob"
	"baton/internal/storage/database"
	"baton/internal/testenv/databasetest"
	"baton/internal/testenv/expect"
	"strings"
	"testing"
	"time"
)

func TestAnOldGenerationGoesUnlessItIsTheNewestWithANeededCommit(t *testing.T) {
	s := New(Config{DB: databasetest.Open(t), Blobs: blob.Disk(t.TempDir())})
	repository := repos.Repository{ID: 1, Name: "a/b", Created: database.At(time.Now())}
	expect.NoError(t, s.db.Write(t.Context(), repository.Insert))
	generations := []struct {
		age    int64
		commit string
		stays  bool
	}{
		{age: 5, commit: "needed", stays: true},
		{age: 4, commit: "stored twice"},
		{age: 3, commit: "stored twice", stays: true},
		{age: 2, commit: "unneeded"},
		{age: 1, commit: "recent", stays: true},
	}
	for _, g := range generations {
		key := generationFolder(1, currentGeneration()-g.age) + "/pack"
		_, err := s.blobs.Put(t.Context(), key, strings.NewReader("pack"))
		expect.NoError(t, err)
		_, err = s.db.Change(t.Context(), "INSERT INTO shared_commits VALUES (1, $1, 1, $2, $3)",
			currentGeneration()-g.age, g.commit, key)
		expect.NoError(t, err)
	}

	needed := func() ([]string, error) { return []string{"needed", "stored twice"}, nil }
	expect.NoError(t, s.dropGenerations(t.Context(), 1, needed))
	for _, g := range generations {
		packs, err := s.blobs.List(t.Context(), generationFolder(1, currentGeneration()-g.age))
		expect.NoError(t, err)
		rows, err := s.selectShared(t.Context(), 1, "AND generation = $2", currentGeneration()-g.age)
		expect.NoError(t, err)
		if len(packs) != len(rows) || (len(rows) == 1) != g.stays {
			t.Errorf("the generation of age %d has %d packs and %d rows", g.age, len(packs), len(rows))
		}
	}
}
