package cli

import (
	"baton/internal/base/logs"
	"baton/internal/job"
	"baton/internal/local"
	"baton/internal/local/history"
	"baton/internal/source/node"
	"baton/internal/source/project"
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

// group returns a command that only holds others, and refuses a word that is none of them.
func group(use, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(members...)
	return cmd
}

type prefetchFlags struct {
	selectionFlags
	node   nodeFlags
	format *choice
}

func actionsCommand() *cobra.Command {
	var f prefetchFlags
	cmd := &cobra.Command{
		Use:   "prefetch",
		Short: "Fetch the actions, called workflows and Node that a repository uses",
		Long: `Fetch the actions and called workflows that a repository's workflows use, to any
depth, and the Node that they need. 'baton run --offline' then needs no network for them.
It always uses the network, whatever BATON_OFFLINE says.

Exit codes: 0 success, 1 something could not be fetched, 2 bad usage or an invalid workflow.`,
		Args: cobra.NoArgs,
		RunE: f.prefetch,
	}
	cmd.Flags().StringVarP(&f.dir, "directory", "C", ".", "act as if started in `DIR`")
	cmd.Flags().StringArrayVarP(&f.workflows, "workflows", "W", nil, "consider only this workflow `FILE`, or those in a folder")
	f.origin.register(cmd)
	f.secrets.registerSecrets(cmd)
	f.node.register(cmd)
	f.format = formatFlag(cmd, "text", "json")
	return group("actions", "Manage the store of actions", cmd)
}

func (f *prefetchFlags) prefetch(cmd *cobra.Command, _ []string) error {
	request, requestErr := f.request(nil)
	secrets, secretsErr := f.secrets.read(f.resolve)
	nodeConfig, nodeErr := f.node.config(false)
	home, homeErr := history.Home()
	store, err := f.origin.store(secrets)
	if err = cmp.Or(requestErr, secretsErr, nodeErr, homeErr, err); err != nil {
		return err
	}
	defer store.Close()
	store.Strict = true
	nodeConfig.Strict = true
	nodeConfig.Policy = store.Policy
	folder := filepath.Join(request.Project.Root, project.WorkflowDir)
	if request.Files == nil {
		request.Files = project.WorkflowFiles(folder)
		if request.Files == nil {
			return fmt.Errorf("there are no workflows in %s", folder)
		}
	}
	all, needsNode, invalid := local.Prefetch(cmd.Context(), request.Project, request.Files, store)
	if needsNode {
		nodeConfig.ToolCache = local.ToolCache(home)
		finder := node.New(nodeConfig)
		defer finder.Close()
		if _, err := finder.Find(cmd.Context(), job.CurrentNode); err != nil {
			all = append(all, local.Prefetched{Uses: "node", Error: err.Error()})
		}
	}
	err = f.list(all)
	return cmp.Or(located(request.Project, invalid), err)
}

func (f *prefetchFlags) list(all []local.Prefetched) (err error) {
	if f.format.value == "json" {
		err = writeJSON(os.Stdout, map[string][]local.Prefetched{"actions": append([]local.Prefetched{}, all...)})
	}
	for _, each := range all {
		if each.Error != "" {
			fmt.Fprintln(os.Stderr, "baton:", logs.OneLine(each.Error))
			err = exitFailure
		} else if f.format.value == "text" {
			fmt.Println(logs.OneLine(each.Uses + " " + cmp.Or(each.Commit, "(a local folder)")))
		}
	}
	return err
}
