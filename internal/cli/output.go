package cli

import (
	"baton/internal/base/logs"
	"baton/internal/cli/tui"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"
)

// table says how to print a list of things.
type table[T any] struct {
	// name is the member of the JSON object that holds the list.
	name string
	// header has the titles of the columns, with tabs between them.
	header string
	cells  func(T) []string
}

// print shows things in a format. Where the table would be empty, it says none on standard error.
func (t table[T]) print(format *choice, things []T, none string) error {
	if format.value == "json" {
		return writeJSON(os.Stdout, map[string][]T{t.name: append([]T{}, things...)})
	}
	if len(things) == 0 {
		tell("%s", none)
		return nil
	}

	var text strings.Builder
	const columnGap = 2
	columns := tabwriter.NewWriter(&text, 0, 0, columnGap, ' ', 0)
	fmt.Fprintln(columns, t.header)
	for _, thing := range things {
		row := t.cells(thing)
		for i := range row {
			row[i] = logs.OneLine(row[i])
		}
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	if err := columns.Flush(); err != nil {
		return err
	}

	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Println(strings.TrimRight(line, " \n")); err != nil { // The last cell may be empty.
			return err
		}
	}
	return nil
}

// tell prints one line on standard error.
func tell(format string, args ...any) {
	fmt.Fprintln(os.Stderr, logs.OneLine(fmt.Sprintf(format, args...)))
}

func writeJSON(out io.Writer, v any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.Local().Format("2006-01-02 15:04")
}

func isTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func styleFor(file *os.File) tui.Style {
	return tui.Style{Colour: isTerminal(file) && os.Getenv("NO_COLOR") == ""}
}
