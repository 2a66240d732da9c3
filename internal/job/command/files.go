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

// ParseAssignments reads `name=value` lines and `name<<DELIMITER` blocks. With an
// error it returns those before it. An error never quotes the file, which may hold secrets.
func ParseAssignments(text string) ([]Assignment, error) {
	var assignments []Assignment
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		number := i + 1
		equals := strings.Index(line, "=")
		heredoc := strings.Index(line, "<<")
		switch {
		case line == "":
		case equals == 0 || heredoc == 0:
			return assignments, fmt.Errorf("line %d has no name", number)
		case equals > 0 && (heredoc < 0 || equals < heredoc):
			assignments = append(assignments, Assignment{line[:equals], line[equals+1:]})
		case heredoc < 0:
			return assignments, fmt.Errorf("line %d is neither name=value nor name<<DELIMITER, which a value of several lines needs", number)
		case heredoc+2 == len(line):
			return assignments, fmt.Errorf("line %d has no delimiter after <<", number)
		default:
			for i++; i < len(lines) && lines[i] != line[heredoc+2:]; {
				i++
			}
			if i == len(lines) {
				return assignments, fmt.Errorf("the value that starts on line %d never ends: its delimiter must stand alone on a line", number)
			}
			assignments = append(assignments, Assignment{line[:heredoc], strings.Join(lines[number:i], "\n")})
		}
	}
	return assignments, nil
}

// Declaration is one line of GITHUB_ARTIFACTS: a file's Path, or an Image with its Digest.
type Declaration struct{ Path, Image, Digest string }

var (
	schemePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`) })
	imagePattern  = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(.+)@(sha256:[[:xdigit:]]{64}|sha384:[[:xdigit:]]{96}|sha512:[[:xdigit:]]{128})$`)
	})
)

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
