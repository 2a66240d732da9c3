package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/suggest"
	"baton/internal/storage/artifact"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
)

func artifactsCommand() *cobra.Command {
	return group("artifacts", "List and download the artifacts of local runs, or with --repo of a server's",
		listArtifactsCommand(), downloadArtifactsCommand())
}

// artifactsOf lists the artifacts of a run, or with 0 of all runs. It is a mistake to name a run that has none.
func artifactsOf(ctx context.Context, s storage, f *storageFlags, run int64) ([]artifact.Artifact, error) {
	all, err := s.artifacts(ctx, f.repository, run)
	if err != nil {
		return nil, err
	}
	if run != 0 && len(all) == 0 {
		return nil, fmt.Errorf("%s has no artifacts from a run %d; see '%s'", f.repository, run, f.listCommand())
	}
	return all, nil
}

func listArtifactsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List a repository's artifacts, the newest run first", Args: cobra.NoArgs}
	run := cmd.Flags().Int64("run", 0, "list only those of run `N`")
	artifacts := table[artifact.Artifact]{
		name:   "artifacts",
		header: "RUN\tNAME\tSIZE\tCREATED\tEXPIRES",
		cells: func(a artifact.Artifact) []string {
			size := bytesize.Format(a.Size)
			return []string{fmt.Sprint(a.RunNumber), a.Name, size, formatTime(a.Created.Time), formatTime(a.Expires.Time)}
		},
	}
	return storageCommand(cmd, func(ctx context.Context, s storage, f *storageFlags, _ []string) error {
		all, err := artifactsOf(ctx, s, f, *run)
		if err != nil {
			return err
		}
		return artifacts.print(f.format, all, f.none("artifacts"))
	})
}

// savedArtifact is an artifact and where it was put.
type savedArtifact struct {
	// The artifact is embedded so that its fields are flattened into the JSON.
	artifact.Artifact
	Path string `json:"path"`
}

func downloadArtifactsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "download [NAME...]",
		Short: "Unpack artifacts, each into a folder of its name",
		Long: `Unpack artifacts, each into a new folder of its name. A NAME may hold * and ?.
With none, all of the run's artifacts are unpacked. A file that was uploaded with
'archive: false' is written as it is. Nothing is overwritten.`,
		Example: `  baton artifacts download 'wheel-*' -D dist
  baton artifacts download --repo acme/models --run 412`,
	}
	run := cmd.Flags().Int64("run", 0, "take them from run `N` (default: the newest that has one of them)")
	dir := cmd.Flags().StringP("dir", "D", ".", "`DIR` to put them in")
	return storageCommand(cmd, func(ctx context.Context, s storage, f *storageFlags, names []string) error {
		all, err := artifactsOf(ctx, s, f, *run)
		if err != nil {
			return err
		}
		chosen, err := chooseArtifacts(all, names, f.listCommand())
		if err != nil {
			return fmt.Errorf("%s: %w", f.repository, err)
		}
		return saveArtifacts(ctx, s, chosen, *dir, f.format)
	})
}

// saveArtifacts saves as many of the artifacts as it can, and lists those.
func saveArtifacts(ctx context.Context, s storage, chosen []artifact.Artifact, dir string, format *choice) error {
	var saved []savedArtifact
	var failures error
	for _, a := range chosen {
		target := filepath.Join(dir, a.Name)
		if err := s.saveArtifact(ctx, a, target); err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		saved = append(saved, savedArtifact{Artifact: a, Path: target})
	}
	if len(saved) == 0 {
		return failures
	}

	places := table[savedArtifact]{
		name:   "artifacts",
		header: "RUN\tNAME\tPATH",
		cells:  func(s savedArtifact) []string { return []string{fmt.Sprint(s.RunNumber), s.Name, s.Path} },
	}
	return errors.Join(failures, places.print(format, saved, ""))
}

// chooseArtifacts keeps to one run: the newest that has an artifact with one of the names.
// ListCommand is what the error suggests for a list of them.
func chooseArtifacts(all []artifact.Artifact, names []string, listCommand string) ([]artifact.Artifact, error) {
	if len(all) == 0 {
		return nil, errors.New("there are no artifacts")
	}
	if len(names) == 0 {
		names = []string{"*"}
	}

	var chosen []artifact.Artifact
	var known []string
	for _, a := range all {
		known = append(known, a.Name)
		isWanted := slices.ContainsFunc(names, func(name string) bool { return isCalled(a, name) })
		if isWanted && (len(chosen) == 0 || a.SameRun(chosen[0])) {
			chosen = append(chosen, a)
		}
	}

	for _, name := range names {
		if !slices.ContainsFunc(chosen, func(a artifact.Artifact) bool { return isCalled(a, name) }) {
			hint := cmp.Or(suggest.Hint(name, known), "see '"+listCommand+"'")
			return nil, fmt.Errorf("the run has no artifact '%s'; %s", name, hint)
		}
	}
	return chosen, nil
}

// isCalled reports whether a name, which may be a pattern, stands for an artifact.
func isCalled(a artifact.Artifact, name string) bool {
	matched, _ := path.Match(name, a.Name) // A name that is no valid pattern can still be equal.
	return matched || name == a.Name
}
