package schema

import (
	"baton/internal/workflow/expr"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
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
	maxNodes      = maxBytes / 24 // GitHub counts at least 24 bytes for each value.
	maxBytes      = 10 << 20
)

// ReadLimit is enough bytes of a file to tell whether it exceeds MaxCharacters.
const ReadLimit = utf8.UTFMax*MaxCharacters + 1

// DefaultLimits returns GitHub's limits.
func DefaultLimits() Limits { return Limits{Characters: MaxCharacters, Depth: MaxDepth} }

// EmptyFile is ReadYAML's message for a file with nothing but comments.
const EmptyFile = "The file is empty"

// ReadYAML turns one YAML document into nodes, with no schema and no expressions.
// Its error is a Problems.
func ReadYAML(file, text string, limits Limits) (*Node, error) {
	start := startOf(file)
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
		return nil, Problems{{
			Pos:     positionOf(file, &documents[1]),
			Message: "Expected one YAML document, but a second starts here",
			Hint:    "remove the '---' line",
		}}
	}

	b := builder{file: file, maxDepth: limits.Depth, anchored: map[*yaml.Node]built{}}
	root := b.build(documents[0].Content[0], 0)
	return root.node, b.problems.Err()
}

func positionOf(file string, y *yaml.Node) Pos { return Pos{File: file, Line: y.Line, Col: y.Column} }

// loadDocuments parses YAML. It also accepts a comment with no space before it, as in `[a]# why`: GitHub does,
// though YAML and the library do not. It adds each missing space and parses again, within a budget of characters.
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
	pos := positionOf(b.file, y)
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
				Pos:     positionOf(b.file, content),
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

// scalar gives a scalar its type by YAML 1.2's core schema. The library's own typing follows YAML 1.1.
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

	kind, known := kindOfTag(y.ShortTag())
	v := plainScalar(y.Value)
	switch {
	case !known:
		b.problems.Add(Problem{
			Pos:     pos,
			Message: fmt.Sprintf("Unexpected tag '%s'", y.LongTag()),
			Hint:    "quote text that starts with '!'",
		})
	case style != "":
		const format = "The scalar style '%s' on line %d and column %d is not valid with the tag '%s'"
		b.problems.Addf(pos, format, style, pos.Line, pos.Col, y.LongTag())
	case v.Kind() != kind:
		const format = "The value '%s' on line %d and column %d is invalid for the type '%s'"
		b.problems.Addf(pos, format, y.Value, pos.Line, pos.Col, y.LongTag())
	}
	return v
}

func kindOfTag(tag string) (kind expr.Kind, known bool) {
	switch tag {
	case "!!null":
		return expr.KindNull, true
	case "!!bool":
		return expr.KindBool, true
	case "!!int", "!!float":
		return expr.KindNumber, true
	default:
		return expr.KindNull, false
	}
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
