package schema

import (
	"baton/internal/workflow/expr"
	"errors"
	"fmt"
	"strings"
)

// These messages are GitHub's.
const (
	unclosedExpression = "The expression is not closed. " +
		"An unescaped ${{ sequence was found, but the closing }} sequence was not found."
	embeddedInsert = "The directive 'insert' is not allowed in this context. " +
		"Directives are not supported for expressions that are embedded within a string. " +
		"Directives are only supported when the entire value is an expression."
)

// expressions turns a string that holds ${{ }} into an Expression or an Insert.
// After a problem it returns false and a scalar.
func (c *checker) expressions(n *Node, vocabulary expr.Vocabulary) (*Node, bool) {
	if c.evaluated || n.Literal.Kind() != expr.KindString || !strings.Contains(n.Text(), "${{") {
		return n, true
	}
	out, problem := interpolate(n, vocabulary)
	if problem != nil {
		problem.Pos = n.Pos
		c.problems.Add(*problem)
		return &Node{Pos: n.Pos, Literal: n.Literal}, false
	}
	return out, true
}

func interpolate(n *Node, vocabulary expr.Vocabulary) (*Node, *Problem) {
	texts, sources, closed := splitExpressions(n.Text())
	if !closed {
		return nil, &Problem{Message: unclosedExpression}
	}

	alone := len(sources) == 1 && texts[0] == "" && texts[1] == ""
	if alone {
		// One quoted string is plain text, so it is allowed even where expressions are not.
		if text, ok := stringLiteral(sources[0]); ok {
			return &Node{Pos: n.Pos, Literal: expr.String(text)}, nil
		}
	}
	if vocabulary.Contexts == nil {
		return nil, &Problem{Message: "A template expression is not allowed in this context"}
	}

	var parsed *expr.Expr
	for _, source := range sources {
		var problem *Problem
		switch {
		case source == "":
			problem = &Problem{Message: "An expression was expected"}
		case source == "insert" && alone:
			return &Node{Pos: n.Pos, Kind: Insert}, nil
		case source == "insert":
			problem = &Problem{Message: embeddedInsert}
		default:
			parsed, problem = parseExpression(source, vocabulary)
		}
		if problem != nil {
			return nil, problem
		}
	}
	if alone {
		return &Node{Pos: n.Pos, Kind: Expression, Expr: parsed}, nil
	}
	parsed, problem := parseExpression(formatCall(texts, sources), vocabulary)
	if problem != nil {
		return nil, problem
	}
	return &Node{Pos: n.Pos, Kind: Expression, Expr: parsed, Interpolated: true}, nil
}

// stringLiteral returns the text of an expression that is one quoted string.
func stringLiteral(source string) (string, bool) {
	if !strings.HasPrefix(source, "'") {
		return "", false
	}
	constant, err := expr.Parse(source, expr.Vocabulary{})
	if err != nil {
		return "", false
	}
	return constant.StringLiteral()
}

// splitExpressions returns the expressions in s and the texts around them. There is one more text than there are expressions.
func splitExpressions(s string) (texts, sources []string, closed bool) {
	for {
		before, rest, found := strings.Cut(s, "${{")
		texts = append(texts, before)
		if !found {
			return texts, sources, true
		}
		end := closingBraces(rest)
		if end < 0 {
			return nil, nil, false
		}
		sources = append(sources, strings.TrimSpace(rest[:end]))
		s = rest[end+len("}}"):]
	}
}

// closingBraces returns the index of the first }} outside a quoted string, or -1.
func closingBraces(s string) int {
	quoted := false
	for i := range len(s) {
		if s[i] == '\'' {
			quoted = !quoted
		} else if !quoted && strings.HasPrefix(s[i:], "}}") {
			return i
		}
	}
	return -1
}

// formatCall writes mixed text as GitHub does, so that the same length limit applies.
func formatCall(texts, sources []string) string {
	var call strings.Builder
	call.WriteString("format('")
	for i, text := range texts {
		for _, c := range []byte(text) {
			if c == '\'' || c == '{' || c == '}' {
				call.WriteByte(c)
			}
			call.WriteByte(c)
		}
		if i < len(sources) {
			fmt.Fprintf(&call, "{%d}", i)
		}
	}
	call.WriteString("', " + strings.Join(sources, ", ") + ")")
	return call.String()
}

func parseExpression(source string, vocabulary expr.Vocabulary) (*expr.Expr, *Problem) {
	parsed, err := expr.Parse(source, vocabulary)
	if syntaxErr, ok := errors.AsType[*expr.SyntaxError](err); ok {
		return nil, &Problem{Message: syntaxErr.Message, Hint: syntaxErr.Hint}
	}
	return parsed, nil
}

// condition makes an expression of an `if`, and adds the implicit success() unless the expression checks a status itself.
func (c *checker) condition(n *Node, t *Type, vocabulary expr.Vocabulary) *Node {
	out := &Node{Pos: n.Pos, Kind: Expression, Expr: n.Expr, Interpolated: n.Interpolated, expected: t}
	if n.Kind == Scalar {
		if strings.TrimSpace(n.Text()) == "" {
			return Implied("success", n.Pos)
		}
		var problem *Problem
		out.Expr, problem = parseExpression(n.Text(), vocabulary)
		if problem != nil {
			problem.Pos = n.Pos
			c.problems.Add(*problem)
			return n
		}
	}
	if !t.Unguarded && !out.Expr.Calls("success", "failure", "cancelled", "always") {
		out.Expr = out.Expr.Guarded("success")
	}
	return out
}

// Implied returns the condition `function()` for a place where none was written.
func Implied(function string, pos Pos) *Node {
	return &Node{Pos: pos, Kind: Expression, Expr: expr.Call(function), expected: Any()}
}
