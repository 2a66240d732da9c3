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

	// footerRows is the room under the tree, for a blank line, the tally, the footer and the cursor.
	footerRows     = 4
	fewestTreeRows = 2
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
	model := &liveModel{live: l, done: done}
	_, err := tea.NewProgram(model, tea.WithOutput(l.Out), tea.WithoutSignalHandler()).Run()
	return err
}

// liveModel implements tea.Model.
type liveModel struct {
	live   Live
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
		m.live.Style.width = msg.Width
		m.height = msg.Height
	case tea.KeyPressMsg:
		switch msg.String() {
		case "ctrl+c", "ctrl+\\":
			m.live.Interrupt()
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
	jobs := m.live.Jobs()
	style := m.live.Style
	rows := fit(style.tree(jobs, lastLine), max(m.height-footerRows, fewestTreeRows))
	rows = append(rows, row{}, row{text: tally(jobs)}, row{text: style.faint(m.live.Footer())})
	lines := make([]string, len(rows))
	for i, r := range rows {
		lines[i] = ansi.Truncate(r.text, style.width, "…")
	}
	return tea.NewView(strings.Join(lines, "\n"))
}

// lastLine returns the newest line of a running job's log, if that is on this machine.
func lastLine(job report.Job) string {
	isOnServer := len(job.History) > 0 && job.History[0].Log == ""
	if isOnServer {
		return ""
	}
	line := logs.LastLine(job.Log)
	if readable, shown := logs.Readable(line); shown && !strings.HasPrefix(line, logs.StepMarker) {
		return logs.OneLine(readable)
	}
	return ""
}
