package cli

import (
	"baton/internal/workflow/expr"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

func evalCommand() *cobra.Command {
	var contextFile string
	cmd := &cobra.Command{
		Use:   "eval EXPR",
		Short: "Evaluate an expression and print its value as JSON",
		Long: `Evaluate an expression, with or without ${{ }}, and print its value as JSON.

Exit codes: 0 success, 1 the expression is invalid or fails, 2 bad usage.`,
		Example: `  baton eval "format('{0}-{1}', 'cuda', 12.10)"
  baton eval "contains(github.event.labels.*.name, 'gpu')" --context contexts.json`,
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&contextFile, "context", "", "`FILE` with a JSON object whose members are the contexts")
	formatFlag(cmd, "json")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		var contexts *expr.Object
		if contextFile != "" {
			read, err := readObject(contextFile)
			if err != nil {
				return err
			}
			contexts = read
		}
		value, err := evaluate(args[0], contexts)
		if err != nil {
			return failed(err)
		}
		return writeJSON(os.Stdout, value)
	}
	return cmd
}

func evaluate(source string, contexts *expr.Object) (expr.Value, error) {
	if inner, ok := strings.CutPrefix(strings.TrimSpace(source), "${{"); ok && strings.HasSuffix(inner, "}}") {
		source = strings.TrimSpace(strings.TrimSuffix(inner, "}}"))
	}
	parsed, err := expr.Parse(source, expr.Vocabulary{Contexts: contexts.Keys()})
	if syntaxErr, ok := errors.AsType[*expr.SyntaxError](err); ok && syntaxErr.Hint != "" {
		return expr.Value{}, fmt.Errorf("%w; %s", err, syntaxErr.Hint)
	}
	if err != nil {
		return expr.Value{}, err
	}
	return parsed.Eval(expr.Contexts{Object: contexts}, expr.DefaultMemory)
}

// protectNegativeNumber keeps `baton eval '-1 < 0'` from being read as a flag.
func protectNegativeNumber(args []string) []string {
	i := slices.IndexFunc(args, func(arg string) bool {
		return len(arg) > 1 && arg[0] == '-' && arg[1] != '-' && arg != "-h"
	})
	if i < 1 || args[0] != "eval" || slices.Contains(args, "--") {
		return args
	}
	return slices.Concat(args[:i], args[i+1:], []string{"--", args[i]})
}
