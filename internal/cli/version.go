package cli

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

func buildVersion(version string) string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && info.Main.Version != "" {
		return strings.Trim(info.Main.Version, "()")
	}
	return version
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print Baton's version", Args: cobra.NoArgs}
	format := formatFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		version := cmd.Root().Version
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if format.value == "json" {
			return writeJSON(os.Stdout, map[string]string{
				"version":  version,
				"go":       runtime.Version(),
				"platform": platform,
			})
		}
		_, err := fmt.Printf("baton %s (%s, %s)\n", version, runtime.Version(), platform)
		return err
	}
	return cmd
}
