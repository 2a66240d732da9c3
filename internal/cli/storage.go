package cli

import (
	"baton/internal/local/history"
	"baton/internal/local/jobservice"
	"baton/internal/source/git"
	"baton/internal/source/project"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// storageFlags choose the repository whose artifacts or caches a command is about.
type storageFlags struct {
	dir, repository string
	format          *choice
}

// storageCommand completes cmd with the flags, and runs act with the storage open.
func storageCommand(cmd *cobra.Command, act func(ctx context.Context, s *jobservice.Storage, f *storageFlags, args []string) error) *cobra.Command {
	f := &storageFlags{format: formatFlag(cmd, "text", "json")}
	cmd.Flags().StringVarP(&f.dir, "directory", "C", ".", "act as if started in `DIR`")
	cmd.Flags().StringVar(&f.repository, "repository", "", "`[HOST/]OWNER/NAME` of the repository (default: from the git remote)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		home, err := history.Home()
		if err = cmp.Or(err, f.identify(cmd.Context())); err != nil {
			return err
		}
		storage, err := jobservice.OpenStorage(cmd.Context(), home)
		if err == nil {
			defer storage.Close()
			err = act(cmd.Context(), storage, f, args)
		}
		if err != nil {
			complain(err)
			return exitFailure
		}
		return nil
	}
	return cmd
}

func (f *storageFlags) identify(ctx context.Context) error {
	if f.repository != "" && !git.ValidName(f.repository) {
		f.repository = strings.ToLower(f.repository) // a storage key already
		return nil
	}
	p, err := project.Find(f.dir)
	if err != nil {
		return err
	}
	repository, err := git.Open(ctx, p.Root)
	if err != nil {
		return err
	}
	f.repository = repository.StorageKey("https://github.com", cmp.Or(f.repository, repository.Name))
	return nil
}

func printTable[T any](f *storageFlags, name string, things []T, header string, cells func(T) []string) error {
	return printList(f.format, name, things, fmt.Sprintf("No %s for %s.", name, cmp.Or(f.repository, "any repository")), header, cells)
}
