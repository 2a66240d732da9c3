package main

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/diagnose/baseline"
	"baton/internal/engine/diagnose/rank"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxLines bounds the lines of a log that take part: the marked ones, and those that the priors score highest.
const maxLines = 150

// example is one failed log.
type example struct {
	name    string
	project string
	heldOut bool
	lines   []line
}

type line struct {
	text     string
	number   int64
	marked   bool
	features []feature
}

// feature is a value other than 0, with its index in rank.Features.
type feature struct {
	index int
	value float64
}

// readFolder reads the logs that a labels.tsv lists. It leaves out those in which no marked line is ranked.
func readFolder(folder string) ([]example, error) {
	labels, err := os.ReadFile(filepath.Join(folder, "labels.tsv"))
	if err != nil {
		return nil, err
	}
	var examples []example
	for row := range strings.Lines(string(labels)) {
		if strings.HasPrefix(row, "#") {
			continue
		}
		// The columns are the log, its marked lines, one that is not read here, and the log of a pass. The last may be missing.
		fields := append(strings.Split(strings.TrimSpace(row), "\t"), "", "", "")
		e, err := readExample(folder, fields[0], fields[1], fields[3])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", fields[0], err)
		}
		examples = append(examples, e)
	}
	markHeldOut(examples)
	return slices.DeleteFunc(examples, func(e example) bool {
		return !slices.ContainsFunc(e.lines, func(l line) bool { return l.marked })
	}), nil
}

// markHeldOut marks every third project, in the order of the hashes of their names.
func markHeldOut(examples []example) {
	var projects []string
	for _, e := range examples {
		projects = append(projects, e.project)
	}
	slices.SortFunc(projects, func(a, b string) int {
		first := sha256.Sum256([]byte(a))
		second := sha256.Sum256([]byte(b))
		return bytes.Compare(first[:], second[:])
	})
	projects = slices.Compact(projects)
	for i := range examples {
		examples[i].heldOut = slices.Index(projects, examples[i].project)%3 == 0
	}
}

func readExample(folder, name, spans, passedName string) (example, error) {
	log, err := readLog(filepath.Join(folder, name))
	if err != nil {
		return example{}, err
	}
	var passed *baseline.Sketch
	if passedName != "" {
		passed, err = readSketch(filepath.Join(folder, passedName))
		if err != nil {
			return example{}, err
		}
		// The marks of the pairs count a lone carriage return as the end of a line.
		log = bytes.ReplaceAll(log, []byte("\r"), []byte("\n"))
	}
	marks, err := parseSpans(spans)
	if err != nil {
		return example{}, err
	}
	project := regexp.MustCompile(`[-_]\d+\.log\.gz$`).ReplaceAllString(name, "")
	return example{name: name, project: project, lines: linesOf(diagnose.Rank(log, passed), marks)}, nil
}

func readLog(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if filepath.Ext(path) != ".gz" {
		return data, nil
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("unpack %s: %w", path, err)
	}
	return io.ReadAll(unpacked)
}

func readSketch(path string) (*baseline.Sketch, error) {
	text, err := readLog(path)
	if err != nil {
		return nil, err
	}
	log := baseline.NewLog()
	_, _ = log.Write(text) // It never fails.
	return log.Sketch(), nil
}

// parseSpans reads a list of lines such as "12-15,40".
func parseSpans(spans string) (map[int64]bool, error) {
	marks := map[int64]bool{}
	for span := range strings.SplitSeq(spans, ",") {
		from, to, _ := strings.Cut(span, "-")
		first, err := strconv.ParseInt(from, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("read the marked lines: %w", err)
		}
		last, err := strconv.ParseInt(cmp.Or(to, from), 10, 32)
		if err != nil {
			return nil, fmt.Errorf("read the marked lines: %w", err)
		}
		for number := first; number <= last; number++ {
			marks[number] = true
		}
	}
	return marks, nil
}

// linesOf returns the lines that take part in training. A line that repeats a marked one counts as marked.
func linesOf(ranking rank.Ranking, marks map[int64]bool) []line {
	markedTexts := map[string]bool{}
	for _, c := range ranking {
		if marks[c.Line.Number] && c.Words > 0 {
			markedTexts[c.Body] = true
		}
	}

	var lines []line
	values := make([]float64, len(rank.Features()))
	for _, c := range ranking {
		l := line{text: c.Line.Text, number: c.Line.Number, marked: markedTexts[c.Body]}
		for index, value := range c.Features(values) {
			if value != 0 {
				l.features = append(l.features, feature{index: index, value: value})
			}
		}
		lines = append(lines, l)
	}

	weights := priors()
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(b.score(weights), a.score(weights)) })
	kept := slices.Clone(lines[:min(len(lines), maxLines)])
	for _, l := range lines[len(kept):] {
		if l.marked && len(kept) < 2*maxLines {
			kept = append(kept, l)
		}
	}
	return kept
}
