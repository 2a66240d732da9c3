package cli

import (
	"baton/internal/local/history"
	"baton/internal/local/jobservice"
	"baton/internal/protocol/restclient"
	"baton/internal/source/git"
	"baton/internal/source/project"
	"baton/internal/storage/artifact"
	"baton/internal/storage/cache"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// storage holds the artifacts and caches that a command is about: this machine's, or a server's.
type storage interface {
	// artifacts returns those of a run, or with 0 of all runs, the newest run first.
	artifacts(ctx context.Context, repository string, run int64) ([]artifact.Artifact, error)
	// saveArtifact unpacks an artifact into a new folder or, if it was uploaded unzipped, writes it as a new file.
	saveArtifact(ctx context.Context, a artifact.Artifact, target string) error
	// caches returns the entries of a repository, or with "" of all, the most recently used first.
	caches(ctx context.Context, repository string) ([]cache.Entry, error)
	deleteCache(ctx context.Context, entry cache.Entry) error
}

// storageFlags choose the storage and the repository that a command is about.
// BATON_SERVER alone never chooses the server, since scripts that have it set rely on getting the local storage.
type storageFlags struct {
	dir string
	// repository is what --repository says at first. The command's action finds here the name that the storage knows.
	repository string
	// serverRepository is what --repo says.
	serverRepository string
	onServer         bool
	format           *choice
}

// storageAction is the work of a command of `baton artifacts` or `baton cache`.
type storageAction func(ctx context.Context, s storage, f *storageFlags, args []string) error

// storageCommand completes cmd with the flags, and runs act with the storage open.
func storageCommand(cmd *cobra.Command, act storageAction) *cobra.Command {
	f := &storageFlags{format: formatFlag(cmd, "text", "json")}
	flags := cmd.Flags()
	flags.StringVarP(&f.dir, "directory", "C", ".", "act as if started in `DIR`")
	flags.StringVar(&f.repository, "repository", "", "`[HOST/]OWNER/NAME` of the repository (default: from the git remote)")
	flags.BoolVar(&f.onServer, "server", false, "use the server at $BATON_SERVER in place of this machine's storage")
	flags.StringVar(&f.serverRepository, "repo", "", "use the repository `OWNER/NAME` on the server; it implies --server")
	flags.Bool("local", false, "use this machine's storage, which is the default")
	cmd.MarkFlagsMutuallyExclusive("repo", "repository")
	cmd.MarkFlagsMutuallyExclusive("local", "repo")
	cmd.MarkFlagsMutuallyExclusive("local", "server")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.onServer || flags.Changed("repo") {
			return f.actOnServer(cmd, act, args)
		}
		return f.actLocally(cmd.Context(), act, args)
	}
	return cmd
}

func (f *storageFlags) actLocally(ctx context.Context, act storageAction, args []string) error {
	home, err := history.Home()
	if err != nil {
		return err
	}
	f.repository, err = storageKey(ctx, f.dir, f.repository)
	if err != nil {
		return err
	}
	opened, err := jobservice.OpenStorage(ctx, home)
	if err != nil {
		return failed(err)
	}
	defer opened.Close()
	return failed(act(ctx, localStorage{opened}, f, args))
}

func (f *storageFlags) actOnServer(cmd *cobra.Command, act storageAction, args []string) error {
	f.onServer = true
	f.repository = cmp.Or(f.serverRepository, f.repository)
	if f.repository == "" && !cmd.Flags().Changed("repo") { // An empty --repo is a script's mistake, and no cue to guess.
		here, err := openRepository(cmd.Context(), f.dir)
		if err != nil {
			return err
		}
		f.repository = here.Name
	}
	if err := checkRepositoryName(f.repository); err != nil {
		return err
	}
	endpoint, err := restclient.FromEnvironment()
	if err != nil {
		return err
	}
	return failed(act(cmd.Context(), serverStorage{endpoint}, f, args))
}

// storageKey returns the name under which this machine keeps a repository's artifacts and caches.
// Without a name, the repository is the one that dir is in.
func storageKey(ctx context.Context, dir, name string) (string, error) {
	if name != "" && !git.ValidName(name) { // It has a host or a digest, so it is a key already.
		return strings.ToLower(name), nil
	}
	repository, err := openRepository(ctx, dir)
	if err != nil {
		return "", err
	}
	return repository.StorageKey(defaultGitHub, cmp.Or(name, repository.Name)), nil
}

// openRepository describes the project that a folder is in.
func openRepository(ctx context.Context, dir string) (*git.Repository, error) {
	p, err := project.Find(dir)
	if err != nil {
		return nil, err
	}
	return git.Open(ctx, p.Root)
}

// none returns the message for an empty list of things.
func (f *storageFlags) none(things string) string {
	return fmt.Sprintf("No %s for %s.", things, cmp.Or(f.repository, "any repository"))
}

// listCommand returns the command that lists the same storage's artifacts.
func (f *storageFlags) listCommand() string {
	if f.onServer {
		return "baton artifacts list --repo " + f.repository
	}
	return "baton artifacts list"
}

// localStorage implements storage for BATON_HOME.
type localStorage struct{ opened *jobservice.Storage }

func (l localStorage) artifacts(ctx context.Context, repository string, run int64) ([]artifact.Artifact, error) {
	all, err := l.opened.Artifacts.List(ctx, repository)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(a artifact.Artifact) bool { return run != 0 && a.RunNumber != run }), nil
}

func (l localStorage) saveArtifact(ctx context.Context, a artifact.Artifact, target string) error {
	return l.opened.Artifacts.Save(ctx, a, target)
}

func (l localStorage) caches(ctx context.Context, repository string) ([]cache.Entry, error) {
	return l.opened.Caches.List(ctx, repository)
}

func (l localStorage) deleteCache(ctx context.Context, entry cache.Entry) error {
	return l.opened.Caches.Delete(ctx, entry.ID)
}
