package expr

import (
	"baton/internal/base/suggest"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// GitHub's limits on one expression.
const (
	MaxLength = 21000
	maxDepth  = 50
)

// Vocabulary lists the names that an expression may use besides the general functions.
type Vocabulary struct {
	Contexts  []string
	Functions []Signature
}

// Signature is a function's name and how many arguments it takes.
type Signature struct {
	Name     string
	Min, Max int
}

// SyntaxError is an expression that GitHub would refuse.
type SyntaxError struct {
	Message string
	Hint    string
}

func (e *SyntaxError) Error() string { return e.Message }

// Expr is a parsed expression. It is immutable.
type Expr struct {
	source string
	root   *node
}

type operator uint8

const (
	opLiteral operator = iota
	opContext          // name
	opCall             // name(args...)
	opIndex            // args[0][args[1]]
	opFilter           // args[0].*
	opNot
	opAnd
	opOr
	opCompare // name is the symbol
)

type node struct {
	op      operator
	name    string // lower case
	literal Value
	args    []*node
	height  int
}

// Parse checks source against the vocabulary. Its error is a *SyntaxError.
func Parse(source string, vocabulary Vocabulary) (*Expr, error) {
	if utf8.RuneCountInString(source) > MaxLength {
		return nil, &SyntaxError{
			Message: fmt.Sprintf("Exceeded max expression length %d", MaxLength),
			Hint:    "text that holds ${{ }} counts as one expression; pass the values through env",
		}
	}
	p := parser{source: source, vocabulary: vocabulary}
	p.advance()
	root := &node{}
	if p.next.kind != tokenEnd {
		root = p.or()
	}
	if p.next.kind != tokenEnd {
		p.unexpected()
	}
	if p.err != nil {
		return nil, p.err
	}
	if root.height >= maxDepth {
		return nil, &SyntaxError{Message: fmt.Sprintf("Exceeded max expression depth %d", maxDepth)}
	}
	return &Expr{source, root}, nil
}

// parser descends recursively. After the first error it sees only the end of input.
type parser struct {
	source     string
	vocabulary Vocabulary
	last, next token
	err        *SyntaxError
}

func (p *parser) advance() token {
	if p.err == nil {
		p.last = p.next
		p.next = nextToken(p.source, p.next)
	}
	return p.last
}

func (p *parser) accept(symbol string) bool {
	if !p.next.is(symbol) {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.unexpected()
	}
}

func (p *parser) fail(what string, at token, hint string) {
	if p.err != nil {
		return
	}
	position := utf8.RuneCountInString(p.source[:at.offset]) + 1
	p.err = &SyntaxError{
		Message: fmt.Sprintf("%s: '%s'. Located at position %d within expression: %s", what, at.text, position, p.source),
		Hint:    hint,
	}
	p.next = token{kind: tokenEnd}
}

func (p *parser) unexpected() {
	hint := ""
	switch {
	case p.next.kind == tokenEnd:
		p.fail("Unexpected end of expression", p.last, "")
		return
	case strings.HasPrefix(p.next.text, `"`):
		hint = "strings in expressions take single quotes"
	case p.next.text == "=":
		hint = "compare with =="
	}
	p.fail("Unexpected symbol", p.next, hint)
}

func branch(op operator, name string, args ...*node) *node {
	n := &node{op: op, name: name}
	for _, arg := range args {
		n.add(arg)
	}
	return n
}

// add appends an operand. It flattens chains of && and ||, which GitHub does not count as nesting.
func (n *node) add(arg *node) {
	if arg.op == n.op && (n.op == opAnd || n.op == opOr) {
		n.args = append(n.args, arg.args...)
		n.height = max(n.height, arg.height)
		return
	}
	n.args = append(n.args, arg)
	n.height = max(n.height, arg.height+1)
}

func (p *parser) or() *node  { return p.chain(opOr, "||", p.and) }
func (p *parser) and() *node { return p.chain(opAnd, "&&", p.equality) }

func (p *parser) chain(op operator, symbol string, operand func() *node) *node {
	first := operand()
	if !p.next.is(symbol) {
		return first
	}
	n := branch(op, "", first)
	for p.accept(symbol) {
		n.add(operand())
	}
	return n
}

func (p *parser) equality() *node { return p.comparison(p.ordering, "==", "!=") }
func (p *parser) ordering() *node { return p.comparison(p.unary, "<", "<=", ">", ">=") }

func (p *parser) comparison(operand func() *node, symbols ...string) *node {
	n := operand()
	for slices.ContainsFunc(symbols, p.next.is) {
		symbol := p.advance().text
		n = branch(opCompare, symbol, n, operand())
	}
	return n
}

func (p *parser) unary() *node {
	if p.accept("!") {
		return branch(opNot, "", p.unary())
	}
	if p.next.kind == tokenLiteral {
		return &node{literal: p.advance().literal}
	}
	n := p.primary()
	for {
		switch {
		case p.accept("."):
			n = p.member(n)
		case p.accept("["):
			if p.accept("*") {
				n = branch(opFilter, "", n)
			} else {
				n = branch(opIndex, "", n, p.or())
			}
			p.expect("]")
		default:
			return n
		}
	}
}

func (p *parser) member(of *node) *node {
	if p.accept("*") {
		return branch(opFilter, "", of)
	}
	if p.next.kind != tokenName {
		p.unexpected()
	}
	return branch(opIndex, "", of, &node{literal: String(p.advance().text)})
}

func (p *parser) primary() *node {
	if p.accept("(") {
		n := p.or()
		p.expect(")")
		return n
	}
	if p.next.kind != tokenName {
		p.unexpected()
		return &node{}
	}
	name := p.advance()
	if p.accept("(") {
		return p.call(name)
	}
	contexts := p.vocabulary.Contexts
	if !slices.ContainsFunc(contexts, func(c string) bool { return strings.EqualFold(c, name.text) }) {
		hint := suggest.Hint(name.text, contexts)
		if hint == "" && len(contexts) > 0 {
			hint = "the contexts available here are " + strings.Join(contexts, ", ")
		}
		p.fail("Unrecognized named-value", name, hint)
	}
	return &node{op: opContext, name: strings.ToLower(name.text)}
}

func (p *parser) call(name token) *node {
	signatures := slices.Concat(generalFunctions[:], p.vocabulary.Functions)
	i := slices.IndexFunc(signatures, func(s Signature) bool { return strings.EqualFold(s.Name, name.text) })
	if i < 0 {
		var names []string
		for _, s := range signatures {
			names = append(names, s.Name)
		}
		p.fail("Unrecognized function", name, suggest.Hint(name.text, names))
		return &node{}
	}

	n := branch(opCall, strings.ToLower(name.text))
	if !p.accept(")") {
		for more := true; more; more = p.accept(",") {
			n.add(p.or())
		}
		p.expect(")")
	}

	switch {
	case len(n.args) < signatures[i].Min:
		p.fail("Too few parameters supplied", name, "")
	case len(n.args) > signatures[i].Max:
		p.fail("Too many parameters supplied", name, "")
	case n.name == "case" && len(n.args)%2 == 0:
		p.fail("Even number of parameters supplied, requires an odd number of parameters", name, "end with a default value")
	}
	return n
}
