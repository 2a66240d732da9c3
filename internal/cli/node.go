package cli

import (
	"baton/internal/job"
	"baton/internal/source/node"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// nodeFlags say where Node comes from.
type nodeFlags struct {
	programs []string
	mirror   string
}

func (f *nodeFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.programs, "node", nil,
		"run the actions for a version of Node with this program, as `MAJOR=PATH` ($BATON_NODE)")
	flags.StringVar(&f.mirror, "node-mirror", "",
		"`URL` to download Node from ($BATON_NODE_MIRROR; default "+node.OfficialMirror+")")
}

// config leaves the download policy for the caller to set.
func (f *nodeFlags) config(offline bool) (node.Config, error) {
	mirror, err := parseURL("--node-mirror", cmp.Or(f.mirror, os.Getenv("BATON_NODE_MIRROR"), node.OfficialMirror))
	if err != nil {
		return node.Config{}, err
	}

	config := node.Config{Programs: map[int]string{}, Mirror: mirror.String(), Offline: offline}
	fromEnviron := strings.FieldsFunc(os.Getenv("BATON_NODE"), func(r rune) bool { return r == ',' })
	for _, pair := range append(fromEnviron, f.programs...) {
		major, program, err := parseNode(pair)
		if err != nil {
			return node.Config{}, fmt.Errorf("--node %s: expected MAJOR=PATH, with a program that exists", pair)
		}
		if major != job.CurrentNode && major != job.RetiredNode {
			const message = "--node %s: actions run on Node %d or %d only; use %[2]d=PATH to run them with this program"
			return node.Config{}, fmt.Errorf(message, pair, job.CurrentNode, job.RetiredNode)
		}
		config.Programs[major] = program
	}
	return config, nil
}

// parseNode reads MAJOR=PATH, and returns the version with the program's full path.
func parseNode(pair string) (int, string, error) {
	version, name, _ := strings.Cut(pair, "=")
	major, err := strconv.Atoi(strings.TrimPrefix(version, "node"))
	if err != nil {
		return 0, "", err
	}
	program, err := exec.LookPath(name)
	if err != nil {
		return 0, "", err
	}
	program, err = filepath.Abs(program)
	return major, program, err
}
