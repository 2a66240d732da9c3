package cli

import (
	"baton/internal/base/bytesize"
	"baton/internal/local/jobservice"
	"baton/internal/storage/cache"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func cacheCommand() *cobra.Command {
	return group("cache", "List and remove what actions/cache has saved in local runs", listCacheCommand(), deleteCacheCommand(), pruneCacheCommand())
}

func printEntries(f *storageFlags, entries []cache.Entry) error {
	return printTable(f, "caches", entries, "ID\tKEY\tREF\tSIZE\tLAST USED\tREPOSITORY", func(e cache.Entry) []string {
		return []string{strconv.FormatInt(e.ID, 10), e.Key, e.Scope, bytesize.Format(e.Size), formatTime(e.Used.Time), e.Repository}
	})
}

func listCacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List a repository's entries, the most recently used first",
		Args:  cobra.NoArgs,
	}
	everywhere := cmd.Flags().Bool("all-repositories", false, "list those of every repository")
	return storageCommand(cmd, func(ctx context.Context, s *jobservice.Storage, f *storageFlags, _ []string) error {
		if *everywhere {
			f.repository = ""
		}
		entries, err := s.Caches.List(ctx, f.repository)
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
	return storageCommand(cmd, func(ctx context.Context, s *jobservice.Storage, f *storageFlags, names []string) error {
		entries, err := s.Caches.List(ctx, f.repository)
		if err != nil {
			return err
		}
		var doomed []cache.Entry
		for _, name := range names {
			i := len(doomed)
			// A key wins over an id that reads the same.
			byKey := slices.ContainsFunc(entries, func(e cache.Entry) bool { return e.Key == name })
			for _, e := range entries {
				if e.Key == name || !byKey && strconv.FormatInt(e.ID, 10) == name {
					doomed = append(doomed, e)
				}
			}
			if len(doomed) == i {
				return fmt.Errorf("%s has no cache entry '%s'; nothing was deleted", f.repository, name)
			}
		}
		if *all {
			doomed = entries
		}
		for _, e := range doomed {
			if err := s.Caches.Delete(ctx, e.ID); err != nil {
				return err
			}
		}
		return printEntries(f, doomed)
	})
}

// age is a flag for a duration that is not negative, and may be in days.
type age time.Duration

func (a *age) Type() string   { return "DURATION" }
func (a *age) String() string { return fmt.Sprintf("%gd", time.Duration(*a).Hours()/24) }

func (a *age) Set(text string) error {
	duration, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days float64
		days, err = strconv.ParseFloat(number, 64)
		if err == nil {
			duration, err = time.ParseDuration(fmt.Sprintf("%fh", days*24)) // which notices an overflow
		}
	}
	if err != nil || duration < 0 {
		return errors.New("expected a duration such as 12h or 3d, and not a negative one")
	}
	*a = age(duration)
	return nil
}

func pruneCacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Delete unused entries and expired artifacts",
		Long: `Delete the cache entries that have not been used lately, then the least recently used
until each repository's fit the quota, and list them. Expired artifacts go too.
It covers every repository, unless -C or --repository names one.`,
		Args: cobra.NoArgs,
	}
	idle := age(cache.DefaultIdle)
	cmd.Flags().Var(&idle, "unused-for", "delete entries not used for this long, such as 12h or 3d")
	quota := bytesize.Size(cache.DefaultQuota)
	cmd.Flags().Var(&quota, "quota", "most that one repository's caches may hold")
	return storageCommand(cmd, func(ctx context.Context, s *jobservice.Storage, f *storageFlags, _ []string) error {
		if !cmd.Flags().Changed("repository") && !cmd.Flags().Changed("directory") {
			f.repository = ""
		}
		removed, err := s.Caches.Prune(ctx, f.repository, time.Now().Add(-time.Duration(idle)), int64(quota))
		err = errors.Join(err, s.Artifacts.Sweep(ctx, time.Now()))
		if err != nil || len(removed) == 0 && f.format.value == "text" {
			return err
		}
		return printEntries(f, removed)
	})
}
