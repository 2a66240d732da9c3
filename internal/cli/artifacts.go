package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/base/suggest"
	"baton/internal/local/jobservice"
	"baton/internal/storage/artifact"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
)

func artifactsCommand() *cobra.Command {
	return group("artifacts", "List and download the artifacts of local runs", listArtifactsCommand(), downloadArtifactsCommand())
}

// ofRun lists the artifacts of a run, or with 0 of all. It is a mistake to name a run that has none.
func ofRun(ctx context.Context, s *jobservice.Storage, repository string, run int64) ([]artifact.Artifact, error) {
	all, err := s.Artifacts.List(ctx, repository)
	if err != nil || run == 0 {
		return all, err
	}
	all = slices.DeleteFunc(all, func(a artifact.Artifact) bool { return a.RunNumber != run })
	if len(all) == 0 {
		return nil, fmt.Errorf("%s has no artifacts from a run %d; see 'baton artifacts list'", repository, run)
	}
	return all, nil
}

func listArtifactsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List a repository's artifacts, the newest run first", Args: cobra.NoArgs}
	run := cmd.Flags().Int64("run", 0, "list only those of run `N`")
	return storageCommand(cmd, func(ctx context.Context, s *jobservice.Storage, f *storageFlags, _ []string) error {
		all, err := ofRun(ctx, s, f.repository, *run)
		if err != nil {
			return err
		}
		return printTable(f, "artifacts", all, "RUN\tNAME\tSIZE\tCREATED\tEXPIRES", func(a artifact.Artifact) []string {
			return []string{strconv.FormatInt(a.RunNumber, 10), a.Name, bytesize.Format(a.Size), formatTime(a.Created.Time), formatTime(a.Expires.Time)}
		})
	})
}

// saved is an artifact and where it was put.
type saved struct {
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
	}
	run := cmd.Flags().Int64("run", 0, "take them from run `N` (default: the newest that has one of them)")
	dir := cmd.Flags().StringP("dir", "D", ".", "`DIR` to put them in")
	return storageCommand(cmd, func(ctx context.Context, s *jobservice.Storage, f *storageFlags, names []string) error {
		all, err := ofRun(ctx, s, f.repository, *run)
		if err != nil {
			return err
		}
		chosen, err := chooseArtifacts(all, names)
		if err != nil {
			return fmt.Errorf("%s: %w", f.repository, err)
		}
		var done []saved
		var failures error
		for _, a := range chosen {
			target := filepath.Join(*dir, a.Name)
			if err := s.Artifacts.Save(ctx, a, target); err != nil {
				failures = errors.Join(failures, err)
			} else {
				done = append(done, saved{a, target})
			}
		}
		if len(done) == 0 {
			return failures
		}
		return errors.Join(failures, printTable(f, "artifacts", done, "RUN\tNAME\tPATH", func(s saved) []string {
			return []string{strconv.FormatInt(s.RunNumber, 10), s.Name, s.Path}
		}))
	})
}

// chooseArtifacts keeps to one run: the newest that has an artifact with one of the names.
func chooseArtifacts(all []artifact.Artifact, names []string) ([]artifact.Artifact, error) {
	if len(all) == 0 {
		return nil, errors.New("there are no artifacts")
	}
	var known []string
	for _, a := range all {
		known = append(known, a.Name)
	}
	if len(names) == 0 {
		names = []string{"*"}
	}
	matches := func(name string, a artifact.Artifact) bool {
		matched, _ := path.Match(name, a.Name)
		return matched || name == a.Name
	}
	all = slices.DeleteFunc(all, func(a artifact.Artifact) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return matches(name, a) })
	})
	if len(all) > 0 {
		newest := all[0]
		all = slices.DeleteFunc(all, func(a artifact.Artifact) bool { return !a.SameRun(newest) })
	}
	for _, name := range names {
		if !slices.ContainsFunc(all, func(a artifact.Artifact) bool { return matches(name, a) }) {
			return nil, fmt.Errorf("the run has no artifact '%s'; %s", name, cmp.Or(suggest.Hint(name, known), "see 'baton artifacts list'"))
		}
	}
	return all, nil
}
