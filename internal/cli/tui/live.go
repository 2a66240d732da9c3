package tui

import (
	"baton/internal/base/logs"
	"baton/internal/engine/report"
	"io"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
)

const (
	// liveDelay spares a short run the flicker, and the terminal's late answers to the library's queries.
	liveDelay       = 150 * time.Millisecond
	refreshInterval = 100 * time.Millisecond
)

// Live draws the tree of a run in progress.
type Live struct {
	Out   io.Writer
	Style Style
	Jobs  func() []report.Job
	// Interrupt is called for Ctrl-C, which the terminal no longer turns into a signal.
	Interrupt func()
	// Footer is shown under the tally.
	Footer func() string
}

// Show draws until done is closed, and then erases what it drew.
func (l Live) Show(done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-time.After(liveDelay):
	}
	_, err := tea.NewProgram(&liveModel{Live: l, done: done}, tea.WithOutput(l.Out), tea.WithoutSignalHandler()).Run()
	return err
}

type liveModel struct {
	Live
	done   <-chan struct{}
	height int
	over   bool
}

// tick says whether the run has ended.
type tick bool

func (m *liveModel) Init() tea.Cmd { return m.wait }

func (m *liveModel) wait() tea.Msg {
	select {
	case <-m.done:
		return tick(true)
	case <-time.After(refreshInterval):
		return tick(false)
	}
}

func (m *liveModel) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.Style.width = msg.Width
		m.height = msg.Height
	case tea.KeyPressMsg:
		switch msg.String() {
		case "ctrl+c", "ctrl+\\":
			m.Interrupt()
		case "ctrl+z":
			return m, tea.Suspend
		}
	case tick:
		m.over = bool(msg)
		if m.over {
			return m, tea.Quit
		}
		return m, m.wait
	}
	return m, nil
}

func (m *liveModel) View() tea.View {
	if m.over {
		return tea.NewView("")
	}
	jobs := m.Jobs()
	rows := fit(m.Style.tree(jobs, lastLine), max(m.height-4, 2))
	rows = append(rows, row{}, row{text: tally(jobs)}, row{text: m.Style.faint(m.Footer())})
	lines := make([]string, len(rows))
	for i, r := range rows {
		lines[i] = ansi.Truncate(r.text, m.Style.width, "…")
	}
	return tea.NewView(strings.Join(lines, "\n"))
}

func lastLine(job report.Job) string {
	if job.JobID != 0 { // its log is on a server
		return ""
	}
	line := logs.LastLine(job.Log)
	if readable, shown := logs.Readable(line); shown && !strings.HasPrefix(line, logs.StepMarker) {
		return logs.OneLine(readable)
	}
	return ""
}
