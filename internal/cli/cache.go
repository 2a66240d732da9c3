package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/storage/cache"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
)

func cacheCommand() *cobra.Command {
	return group("cache", "List and remove what actions/cache has saved in local runs, or with --repo on a server",
		listCacheCommand(), deleteCacheCommand(), pruneCacheCommand())
}

func printEntries(f *storageFlags, entries []cache.Entry) error {
	caches := table[cache.Entry]{
		name:   "caches",
		header: "ID\tKEY\tREF\tSIZE\tLAST USED\tREPOSITORY",
		cells: func(e cache.Entry) []string {
			return []string{fmt.Sprint(e.ID), e.Key, e.Scope, bytesize.Format(e.Size), formatTime(e.Used.Time), e.Repository}
		},
	}
	return caches.print(f.format, entries, f.none("caches"))
}

func listCacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List a repository's entries, the most recently used first",
		Args:  cobra.NoArgs,
	}
	everywhere := cmd.Flags().Bool("all-repositories", false, "list those of every repository")
	return storageCommand(cmd, func(ctx context.Context, s storage, f *storageFlags, _ []string) error {
		if *everywhere {
			f.repository = ""
		}
		entries, err := s.caches(ctx, f.repository)
		if err != nil {
			return err
		}
		return printEntries(f, entries)
	})
}

func deleteCacheCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete {KEY|ID... | --all}", Short: "Delete a repository's entries, and list them"}
	all := cmd.Flags().Bool("all", false, "delete all of the repository's entries")
	cmd.Args = func(_ *cobra.Command, names []string) error {
		if *all == (len(names) > 0) {
			return errors.New("name the keys or ids to delete, or pass --all")
		}
		return nil
	}

	return storageCommand(cmd, func(ctx context.Context, s storage, f *storageFlags, names []string) error {
		entries, err := s.caches(ctx, f.repository)
		if err != nil {
			return err
		}
		var doomed []cache.Entry
		if *all {
			doomed = entries
		}
		for _, name := range names {
			called := entriesCalled(entries, name)
			if len(called) == 0 {
				return fmt.Errorf("%s has no cache entry '%s'; nothing was deleted", f.repository, name)
			}
			doomed = append(doomed, called...)
		}

		deleted := map[int64]bool{} // Two names may stand for one entry, and a server refuses to delete it twice.
		for _, entry := range doomed {
			if deleted[entry.ID] {
				continue
			}
			if err := s.deleteCache(ctx, entry); err != nil {
				return err
			}
			deleted[entry.ID] = true
		}
		return printEntries(f, doomed)
	})
}

// entriesCalled returns the entries that have a name as their key or, if there is none, as their id.
func entriesCalled(entries []cache.Entry, name string) []cache.Entry {
	var byKey, byID []cache.Entry
	for _, entry := range entries {
		if entry.Key == name {
			byKey = append(byKey, entry)
		}
		if strconv.FormatInt(entry.ID, 10) == name {
			byID = append(byID, entry)
		}
	}
	if len(byKey) > 0 {
		return byKey
	}
	return byID
}

func pruneCacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Delete unused entries and expired artifacts",
		Long: `Delete the cache entries that have not been used lately, then the least recently used
until each repository's fit the quota, and list them. Expired artifacts go too.
It covers every repository, unless -C or --repository names one. A server prunes its own by itself.`,
		Args: cobra.NoArgs,
	}
	idle := age(cache.DefaultIdle)
	cmd.Flags().Var(&idle, "unused-for", "delete entries not used for this long, such as 12h or 3d")
	quota := bytesize.Size(cache.DefaultQuota)
	cmd.Flags().Var(&quota, "quota", "most that one repository's caches may hold")

	storageCommand(cmd, func(ctx context.Context, s storage, f *storageFlags, _ []string) error {
		own, isLocal := s.(localStorage)
		if !isLocal {
			return usagef("a server prunes its caches by itself, to its --cache-quota; use 'baton cache delete' there")
		}
		if !cmd.Flags().Changed("repository") && !cmd.Flags().Changed("directory") {
			f.repository = ""
		}
		now := time.Now()
		removed, err := own.opened.Caches.Prune(ctx, f.repository, now.Add(-time.Duration(idle)), int64(quota))
		if err != nil {
			return errors.Join(err, own.opened.Artifacts.Sweep(ctx, now)) // The sweep may free space all the same.
		}
		if err := own.opened.Artifacts.Sweep(ctx, now); err != nil {
			return err
		}
		if len(removed) == 0 && f.format.value == "text" {
			return nil
		}
		return printEntries(f, removed)
	})
	cmd.Flag("server").Hidden = true
	cmd.Flag("repo").Hidden = true
	return cmd
}
