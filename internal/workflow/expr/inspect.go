package expr

import "slices"

// String returns the expression's text, without ${{ }}.
func (e *Expr) String() string { return e.source }

// StringLiteral returns the text of an expression that is one quoted string.
func (e *Expr) StringLiteral() (string, bool) {
	return e.root.literal.text, e.root.literal.kind == KindString && e.source[0] == '\''
}

// Calls reports whether the expression calls any of the functions, named in lower case.
func (e *Expr) Calls(names ...string) bool { return e.root.calls(names) }

func (n *node) calls(names []string) bool {
	return n.op == opCall && slices.Contains(names, n.name) ||
		slices.ContainsFunc(n.args, func(arg *node) bool { return arg.calls(names) })
}

// References lists the paths read from contexts, such as [steps build outputs].
// A filter or a computed index shows as "*".
func (e *Expr) References() [][]string {
	var paths [][]string
	e.root.collect(&paths)
	return paths
}

func (n *node) collect(paths *[][]string) {
	var path []string
	for ; n.op == opIndex || n.op == opFilter; n = n.args[0] {
		switch {
		case n.op == opFilter:
			path = append(path, "*")
		case n.args[1].op == opLiteral:
			path = append(path, n.args[1].literal.String())
		default:
			path = append(path, "*")
			n.args[1].collect(paths)
		}
	}
	if n.op == opContext {
		path = append(path, n.name)
		slices.Reverse(path)
		*paths = append(*paths, path)
	}
	for _, arg := range n.args {
		arg.collect(paths)
	}
}

// Guarded returns `function() && (e)`.
func (e *Expr) Guarded(function string) *Expr {
	return &Expr{
		source: function + "() && (" + e.source + ")",
		root:   branch(opAnd, "", branch(opCall, function), e.root),
	}
}

// Call returns the expression `function()`.
func Call(function string) *Expr { return &Expr{function + "()", branch(opCall, function)} }
