package cli

import (
	"baton/internal/base/textfile"
	"baton/internal/cli/dotenv"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// maxValuesFile is the most that is read of a file of NAME=value lines.
const maxValuesFile = 10 << 20

// values are the NAME=value pairs of a flag and of its -file twin. Those of the flag win.
type values struct {
	flag  string
	pairs []string
	files []string
	// fromEnviron lets a bare NAME take the value of that variable.
	fromEnviron bool
}

func (v *values) register(cmd *cobra.Command, flag, shorthand, usage string) {
	v.flag = flag
	cmd.Flags().StringArrayVarP(&v.pairs, flag, shorthand, nil, usage)
	cmd.Flags().StringArrayVar(&v.files, flag+"-file", nil, "read --"+flag+" values from a `FILE` of NAME=value lines")
}

func (v *values) registerSecrets(cmd *cobra.Command) {
	v.fromEnviron = true
	const usage = "secret, as `NAME=VALUE`; NAME alone takes it from the environment, and keeps it off the command line"
	v.register(cmd, "secret", "s", usage)
}

func (v *values) registerEnv(cmd *cobra.Command) {
	v.fromEnviron = true
	v.register(cmd, "env", "", "environment variable for every step, as `NAME=VALUE`")
}

// asGiven is the resolve function of a command that has no -C.
func asGiven(path string) string { return path }

// read returns the values by name. Resolve says where to find a file that a flag names.
func (v *values) read(resolve func(path string) string) (map[string]string, error) {
	all := map[string]string{}
	for _, file := range v.files {
		text, err := textfile.Read(resolve(file), maxValuesFile)
		if err != nil {
			return nil, err
		}
		parsed, err := dotenv.Parse(file, text)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, parsed)
	}

	for i, pair := range v.pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok && v.fromEnviron {
			value, ok = os.LookupEnv(name)
		}
		if !ok || name == "" { // The error does not show the text, which may be a secret that was typed without its name.
			expected := "NAME=value"
			if v.fromEnviron {
				expected += ", or the NAME of an environment variable that is set"
			}
			return nil, fmt.Errorf("--%s number %d: expected %s", v.flag, i+1, expected)
		}
		all[name] = value
	}
	return all, nil
}

// entries returns the values as NAME=value, in the order of their names.
func (v *values) entries(resolve func(path string) string) ([]string, error) {
	read, err := v.read(resolve)
	if err != nil {
		return nil, err
	}
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(read)) {
		entries = append(entries, name+"="+read[name])
	}
	return entries, nil
}
