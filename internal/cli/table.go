package cli

import (
	"baton/internal/base/logs"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"
)

// printList shows things as JSON under a name, or as a table with the given header and cells.
func printList[T any](format *choice, name string, things []T, none, header string, cells func(T) []string) error {
	if format.value == "json" {
		return writeJSON(os.Stdout, map[string][]T{name: append([]T{}, things...)})
	}
	if len(things) == 0 {
		fmt.Fprintln(os.Stderr, logs.OneLine(none))
		return nil
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, header)
	for _, thing := range things {
		row := cells(thing)
		for i := range row {
			row[i] = logs.OneLine(row[i])
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	err := table.Flush()
	for line := range strings.Lines(text.String()) {
		if err == nil {
			_, err = fmt.Println(strings.TrimRight(line, " \n")) // a last cell may be empty
		}
	}
	return err
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.Local().Format("2006-01-02 15:04")
}
