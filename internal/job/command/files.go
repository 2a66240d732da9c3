package command

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// Assignment is one name and value from GITHUB_ENV, GITHUB_OUTPUT or GITHUB_STATE.
type Assignment struct{ Name, Value string }

// ParseAssignments reads `name=value` lines and `name<<DELIMITER` blocks, until it has the most that the caller wants.
// With an error it returns those before it. An error never quotes the file, which may hold secrets.
func ParseAssignments(text string, most int) ([]Assignment, error) {
	var assignments []Assignment
	for number := 1; text != "" && len(assignments) < most; number++ {
		var line string
		line, text, _ = strings.Cut(text, "\n")
		equals := strings.Index(line, "=")
		heredoc := strings.Index(line, "<<")
		switch {
		case line == "":
		case equals == 0 || heredoc == 0:
			return assignments, fmt.Errorf("line %d has no name", number)
		case equals > 0 && (heredoc < 0 || equals < heredoc):
			assignments = append(assignments, Assignment{line[:equals], line[equals+1:]})
		case heredoc < 0:
			const message = "line %d is neither name=value nor name<<DELIMITER, which a value of several lines needs"
			return assignments, fmt.Errorf(message, number)
		case heredoc+len("<<") == len(line):
			return assignments, fmt.Errorf("line %d has no delimiter after <<", number)
		default:
			name, delimiter, _ := strings.Cut(line, "<<")
			block, rest, found := cutAtLine(text, delimiter)
			if !found {
				const message = "the value that starts on line %d never ends: its delimiter must stand alone on a line"
				return assignments, fmt.Errorf(message, number)
			}
			assignments = append(assignments, Assignment{name, strings.TrimSuffix(block, "\n")})
			number += strings.Count(block, "\n") + 1
			text = rest
		}
	}
	return assignments, nil
}

// cutAtLine returns the text before and after the first line that is exactly the one wanted.
func cutAtLine(text, wanted string) (before, after string, found bool) {
	offset := 0
	for line := range strings.Lines(text) {
		if strings.TrimSuffix(line, "\n") == wanted {
			return text[:offset], text[offset+len(line):], true
		}
		offset += len(line)
	}
	return "", "", false
}

// Declaration is one line of GITHUB_ARTIFACTS: a file's Path, or an Image with its Digest.
type Declaration struct{ Path, Image, Digest string }

// schemePattern matches the scheme at the start of a URL, as in "oci://".
var schemePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`) })

// imagePattern captures an image's name and its whole digest, as in "ghcr.io/a/b@sha256:" and 64 digits.
var imagePattern = sync.OnceValue(func() *regexp.Regexp {
	const digest = `sha256:[[:xdigit:]]{64}|sha384:[[:xdigit:]]{96}|sha512:[[:xdigit:]]{128}`
	return regexp.MustCompile(`^(.+)@(` + digest + `)$`)
})

// ParseDeclaration reads a line of GITHUB_ARTIFACTS that is neither blank nor a comment.
func ParseDeclaration(line string) (Declaration, error) {
	scheme := strings.ToLower(schemePattern().FindString(line))
	rest := line[len(scheme):]
	image := imagePattern().FindStringSubmatch(rest)
	switch {
	case strings.Contains(line, "="):
		return Declaration{}, errors.New("an entry may not contain '='")
	case image != nil && (scheme == "" || scheme == "oci://"):
		return Declaration{Image: image[1], Digest: strings.ToLower(image[2])}, nil
	case scheme == "oci://":
		return Declaration{}, errors.New("an oci:// entry must end in @sha256:, @sha384: or @sha512: and a whole digest")
	case scheme != "" && scheme != "file://" || rest == "":
		return Declaration{}, errors.New("expected a path, file://PATH or oci://IMAGE@DIGEST")
	}
	return Declaration{Path: rest}, nil
}
