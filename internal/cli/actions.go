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

type prefetchFlags struct {
	selection selectionFlags
	node      nodeFlags
	format    *choice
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
	f.selection.registerFiles(cmd)
	f.selection.origin.register(cmd)
	f.selection.secrets.registerSecrets(cmd)
	f.node.register(cmd)
	f.format = formatFlag(cmd, "text", "json")
	return group("actions", "Manage the store of actions", cmd)
}

func (f *prefetchFlags) prefetch(cmd *cobra.Command, _ []string) error {
	request, err := f.selection.request(nil)
	if err != nil {
		return err
	}
	secrets, err := f.selection.secrets.read(f.selection.resolve)
	if err != nil {
		return err
	}
	nodeConfig, err := f.node.config(false)
	if err != nil {
		return err
	}
	home, err := history.Home()
	if err != nil {
		return err
	}
	store, err := f.selection.origin.store(secrets)
	if err != nil {
		return err
	}
	defer store.Close()
	store.Strict = true

	folder := filepath.Join(request.Project.Root, project.WorkflowDir)
	files := request.Files
	if files == nil {
		files = project.WorkflowFiles(folder)
	}
	if files == nil {
		return fmt.Errorf("there are no workflows in %s", folder)
	}

	done := local.Prefetch(cmd.Context(), request.Project, files, store)
	if done.NeedsNode {
		nodeConfig.Strict = true
		nodeConfig.Policy = store.Policy
		nodeConfig.ToolCache = local.ToolCache(home)
		finder := node.New(nodeConfig)
		defer finder.Close()
		if _, err := finder.Find(cmd.Context(), job.CurrentNode); err != nil {
			done.Repositories = append(done.Repositories, local.Prefetched{Uses: "node", Error: err.Error()})
		}
	}
	return f.conclude(request.Project, done)
}

// conclude lists what was fetched and what could not be, and returns how the command ends.
func (f *prefetchFlags) conclude(p *project.Project, done local.Prefetching) error {
	if f.format.value == "json" {
		listed := append([]local.Prefetched{}, done.Repositories...)
		if err := writeJSON(os.Stdout, map[string][]local.Prefetched{"actions": listed}); err != nil {
			return err
		}
	}
	complete := true
	for _, each := range done.Repositories {
		if each.Error != "" {
			tell("baton: %s", each.Error)
			complete = false
		} else if f.format.value == "text" {
			fmt.Println(logs.OneLine(each.Uses + " " + cmp.Or(each.Commit, "(a local folder)")))
		}
	}

	if done.Invalid != nil {
		return located(p, done.Invalid)
	}
	if !complete {
		return exitFailure
	}
	return nil
}
