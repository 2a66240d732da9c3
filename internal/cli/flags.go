package cli

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// choice is a flag with a fixed set of values.
type choice struct {
	value   string
	allowed []string
}

// oneOf returns a choice whose default is the first value.
func oneOf(values ...string) choice { return choice{value: values[0], allowed: values} }

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return errors.New("expected one of " + strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// formatFlag adds --format, which defaults to the first format.
func formatFlag(cmd *cobra.Command, formats ...string) *choice {
	format := oneOf(formats...)
	cmd.Flags().Var(&format, "format", "form of the output")
	completeFlag(cmd, "format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return &format
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(flag, complete) // It fails only for a flag that does not exist.
}

func limitFlag(cmd *cobra.Command) *int {
	const usualLimit = 30
	return cmd.Flags().IntP("limit", "L", usualLimit, "show at most `N`; 0 for all")
}

// age is a flag for a duration that is not negative, and may be in days.
type age time.Duration

const hoursPerDay = 24

func (a *age) Type() string   { return "DURATION" }
func (a *age) String() string { return fmt.Sprintf("%gd", time.Duration(*a).Hours()/hoursPerDay) }

func (a *age) Set(text string) error {
	duration, err := parseDaysOrDuration(text)
	if err != nil || duration < 0 {
		return errors.New("expected a duration such as 12h or 3d, and not a negative one")
	}
	*a = age(duration)
	return nil
}

func parseDaysOrDuration(text string) (time.Duration, error) {
	number, inDays := strings.CutSuffix(text, "d")
	if !inDays {
		return time.ParseDuration(text)
	}
	days, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(fmt.Sprintf("%fh", days*hoursPerDay)) // Unlike a multiplication, this notices an overflow.
}

// parseURL reads a flag that takes a host or a URL.
func parseURL(flag, text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	parsed, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || !isPlainWebURL(parsed) {
		return nil, fmt.Errorf("%s: expected a host or an http(s) URL, without credentials", flag)
	}
	return parsed, nil
}

func isPlainWebURL(u *url.URL) bool {
	isWeb := u.Scheme == "https" || u.Scheme == "http"
	return isWeb && u.Host != "" && u.User == nil && u.RawQuery == ""
}

// maxCredentialFile is the most that is read of a file with a token, a key or a certificate.
const maxCredentialFile = 1 << 20

// optionalArg returns the argument at an index, or "" if it was left out.
func optionalArg(args []string, index int) string {
	if index >= len(args) {
		return ""
	}
	return args[index]
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
