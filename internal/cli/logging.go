package cli

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"
)

// logFlags shape the log of a server or a runner.
type logFlags struct {
	format choice
	level  choice
}

func (f *logFlags) register(cmd *cobra.Command) {
	f.format = oneOf("text", "json")
	f.level = choice{value: "info", allowed: []string{"debug", "info", "warn", "error"}}
	cmd.Flags().Var(&f.format, "log-format", "form of the log, which goes to standard error")
	cmd.Flags().Var(&f.level, "log-level", "least that is logged")
}

func (f *logFlags) logger(component string) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.level.value)) // The flag allows only the names of levels.
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if f.format.value == "json" {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	return slog.New(handler).With("component", component)
}
