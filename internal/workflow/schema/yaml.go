package schema

import (
	"baton/internal/workflow/expr"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// Limits bounds a document.
type Limits struct {
	Characters int
	Depth      int
}

// GitHub's limits. The last two apply once aliases are expanded.
const (
	MaxCharacters = 1 << 20
	MaxDepth      = 50
	maxNodes      = 1_000_000
	maxBytes      = 10 << 20
)

// ReadLimit is enough bytes of a file to tell whether it exceeds MaxCharacters.
const ReadLimit = utf8.UTFMax*MaxCharacters + 1

// DefaultLimits returns GitHub's limits.
func DefaultLimits() Limits { return Limits{MaxCharacters, MaxDepth} }

// EmptyFile is ReadYAML's message for a file with nothing but comments.
const EmptyFile = "The file is empty"

// ReadYAML turns one YAML document into nodes, with no schema and no expressions.
// Its error is a Problems.
func ReadYAML(file, text string, limits Limits) (*Node, error) {
	start := Pos{file, 1, 1}
	if len(text) > limits.Characters && utf8.RuneCountInString(text) > limits.Characters {
		return nil, Problems{{
			Pos:     start,
			Message: fmt.Sprintf("The maximum file size of %d characters has been exceeded", limits.Characters),
			Hint:    "move scripts into files, or jobs into called workflows",
		}}
	}
	documents, err := loadDocuments(text)
	switch {
	case err != nil:
		return nil, Problems{syntaxProblem(file, text, err)}
	case len(documents) == 0:
		return nil, Problems{{Pos: start, Message: EmptyFile}}
	case len(documents) > 1:
		second := Pos{file, documents[1].Line, documents[1].Column}
		return nil, Problems{{
			Pos:     second,
			Message: "Expected one YAML document, but a second starts here",
			Hint:    "remove the '---' line",
		}}
	}
	b := builder{file: file, maxDepth: limits.Depth, anchored: map[*yaml.Node]built{}}
	root := b.build(documents[0].Content[0], 0)
	return root.node, b.problems.Err()
}

// loadDocuments also accepts a comment with no space before it, as in `[a]# why`:
// GitHub does, though YAML and the library do not. The budget bounds the re-reading.
func loadDocuments(text string) ([]yaml.Node, error) {
	for budget := 2 * MaxCharacters; ; budget -= len(text) {
		var documents []yaml.Node
		err := yaml.Load([]byte(text), &documents, yaml.WithAllDocuments())
		loadErr, ok := errors.AsType[*yaml.LoadError](err)
		if !ok || budget < 0 || !strings.Contains(loadErr.Message, "comment without preceding whitespace") {
			return documents, err
		}
		lines := strings.Split(text, "\n")
		row := loadErr.Mark.Line - 1
		column := loadErr.Mark.Column - 1
		if row >= len(lines) || column >= utf8.RuneCountInString(lines[row]) {
			return nil, err
		}
		lines[row] = string(slices.Insert([]rune(lines[row]), column, ' '))
		text = strings.Join(lines, "\n")
	}
}

// Text pasted from a page can have a no-break space after a key, which YAML reads as part of a word.
const (
	gluedKey     = ":\u00a0"
	gluedKeyHint = "a no-break space follows a ':'; type a plain one"
)

func syntaxProblem(file, text string, err error) Problem {
	var loadErr *yaml.LoadError
	if !errors.As(err, &loadErr) {
		return Problem{Pos: Pos{file, 1, 1}, Message: "Invalid YAML: " + err.Error()}
	}
	p := Problem{Pos: Pos{file, loadErr.Mark.Line, loadErr.Mark.Column}, Message: "Invalid YAML: " + loadErr.Message}
	if p.Pos.Line == 0 { // the library gives no position for a bad character
		p.Pos = firstBadCharacter(file, text)
		p.Hint = "save the file as plain UTF-8 text"
		return p
	}
	if context := loadErr.ContextMark; context.Line != 0 && context.Line != p.Pos.Line {
		p.Message += fmt.Sprintf(" (%s that starts on line %d)", loadErr.ContextMsg, context.Line)
	}
	line := ""
	before := ""
	if lines := strings.Split(text, "\n"); p.Pos.Line <= len(lines) {
		line = lines[p.Pos.Line-1]
		before = lines[max(p.Pos.Line-2, 0)]
	}
	switch indent := strings.TrimLeft(line, " "); {
	case strings.HasPrefix(indent, "\t"):
		p.Message = "Invalid YAML: this line is indented with a tab"
		p.Hint = "indent with spaces"
	case strings.HasPrefix(indent, "\u00a0"):
		p.Message = "Invalid YAML: this line is indented with a no-break space"
		p.Hint = "indent with plain spaces"
	case strings.Contains(before+line, gluedKey):
		p.Hint = gluedKeyHint
	case strings.Contains(loadErr.ContextMsg, "alias"), strings.HasPrefix(loadErr.Message, "unknown anchor"):
		p.Hint = "quote text that starts with '*'"
	case strings.HasPrefix(loadErr.Message, "mapping values are not allowed"):
		p.Hint = "check the indentation, and quote text that contains ': '"
	case strings.HasPrefix(loadErr.Message, "did not find expected key"), strings.Contains(loadErr.Message, "'-' indicator"):
		p.Hint = "check the indentation, and quote text that starts with a quote or a bracket"
	}
	return p
}

func firstBadCharacter(file, text string) Pos {
	pos := Pos{file, 1, 1}
	for _, r := range text {
		switch {
		case r == '\n':
			pos.Line = pos.Line + 1
			pos.Col = 1
		case r == utf8.RuneError, unicode.IsControl(r) && !unicode.IsSpace(r):
			return pos
		default:
			pos.Col++
		}
	}
	return Pos{file, 1, 1}
}

// built is a node with the cost of expanding it. Aliases share the node and add
// up the cost, so a bomb is refused without being expanded.
type built struct {
	node                 *Node
	nodes, bytes, height int
}

type builder struct {
	file     string
	maxDepth int
	anchored map[*yaml.Node]built
	problems Problems
}

func (b *builder) build(y *yaml.Node, depth int) built {
	pos := Pos{b.file, y.Line, y.Column}
	var result built
	switch y.Kind {
	case yaml.AliasNode:
		var complete bool
		result, complete = b.anchored[y.Alias]
		if !complete {
			b.problems.Addf(pos, "The alias '%s' is inside the value that it names", y.Value)
		}
	case yaml.ScalarNode:
		result = built{node: &Node{Pos: pos, Literal: b.scalar(y, pos)}, nodes: 1, bytes: len(y.Value)}
	default:
		result = b.collection(y, pos, depth)
	}
	if depth+result.height > b.maxDepth && len(b.problems) == 0 {
		b.problems.Add(Problem{
			Pos:     pos,
			Message: "Maximum object depth exceeded",
			Hint:    fmt.Sprintf("nest at most %d levels", b.maxDepth),
		})
	}
	if y.Anchor != "" {
		b.anchored[y] = result
	}
	return result
}

func (b *builder) collection(y *yaml.Node, pos Pos, depth int) built {
	result := built{node: &Node{Pos: pos, Kind: Sequence}, nodes: 1, height: 1}
	if depth >= b.maxDepth {
		return result
	}
	children := make([]*Node, len(y.Content))
	for i, content := range y.Content {
		child := b.build(content, depth+1)
		children[i] = child.node
		result.nodes += child.nodes
		result.bytes += child.bytes
		result.height = max(result.height, child.height+1)
		if len(b.problems) == 0 && (result.nodes > maxNodes || result.bytes > maxBytes) {
			b.problems.Add(Problem{
				Pos:     Pos{b.file, content.Line, content.Column},
				Message: "Maximum object size exceeded",
				Hint:    fmt.Sprintf("with its aliases expanded, a file may hold %d values and %d MiB", maxNodes, maxBytes>>20),
			})
		}
		if len(b.problems) > 0 {
			return result
		}
	}
	if y.Kind == yaml.SequenceNode {
		result.node.Items = children
		return result
	}
	result.node.Kind = Mapping
	result.node.Pairs = make([]Pair, len(children)/2)
	for i := range result.node.Pairs {
		result.node.Pairs[i] = Pair{children[2*i], children[2*i+1]}
	}
	return result
}

// scalar applies YAML 1.2's core schema; the library's own typing follows 1.1.
func (b *builder) scalar(y *yaml.Node, pos Pos) expr.Value {
	style := quotingStyle(y.Style)
	if y.Style&yaml.TaggedStyle == 0 {
		if style != "" || y.Tag == "!" {
			return expr.String(y.Value)
		}
		return plainScalar(y.Value)
	}
	if y.ShortTag() == "!!str" {
		return expr.String(y.Value)
	}
	kind, known := map[string]expr.Kind{
		"!!null":  expr.KindNull,
		"!!bool":  expr.KindBool,
		"!!int":   expr.KindNumber,
		"!!float": expr.KindNumber,
	}[y.ShortTag()]
	v := plainScalar(y.Value)
	switch {
	case !known:
		b.problems.Add(Problem{
			Pos:     pos,
			Message: fmt.Sprintf("Unexpected tag '%s'", y.LongTag()),
			Hint:    "quote text that starts with '!'",
		})
	case style != "":
		b.problems.Addf(pos, "The scalar style '%s' on line %d and column %d is not valid with the tag '%s'", style, pos.Line, pos.Col, y.LongTag())
	case v.Kind() != kind:
		b.problems.Addf(pos, "The value '%s' on line %d and column %d is invalid for the type '%s'", y.Value, pos.Line, pos.Col, y.LongTag())
	}
	return v
}

func quotingStyle(style yaml.Style) string {
	switch {
	case style&yaml.DoubleQuotedStyle != 0:
		return "DoubleQuoted"
	case style&yaml.SingleQuotedStyle != 0:
		return "SingleQuoted"
	case style&yaml.LiteralStyle != 0:
		return "Literal"
	case style&yaml.FoldedStyle != 0:
		return "Folded"
	}
	return ""
}

func plainScalar(text string) expr.Value {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return expr.Value{}
	case "true", "True", "TRUE":
		return expr.Bool(true)
	case "false", "False", "FALSE":
		return expr.Bool(false)
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF":
		return expr.Number(math.Inf(1))
	case "-.inf", "-.Inf", "-.INF":
		return expr.Number(math.Inf(-1))
	case ".nan", ".NaN", ".NAN":
		return expr.Number(math.NaN())
	}
	if n, ok := expr.ParseNumber(text); ok {
		return expr.Number(n)
	}
	return expr.String(text)
}
