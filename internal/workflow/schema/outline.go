package schema

import "strings"

// Outline returns a scalar's text as it was written, with standIn in the place of each expression.
func (n *Node) Outline(standIn string) string {
	if !n.Is(Expression) {
		return n.Text()
	}
	call, isFormat := strings.CutPrefix(n.Expr.String(), "format('")
	if !n.Interpolated || !isFormat {
		return standIn
	}
	// This undoes formatCall, which doubles quotes and braces.
	var text strings.Builder
	for i := 0; i+1 < len(call); i++ {
		switch c := call[i]; {
		case c != '\'' && c != '{' && c != '}':
			text.WriteByte(c)
		case call[i+1] == c:
			text.WriteByte(c)
			i++
		case c == '{':
			text.WriteString(standIn)
			i += max(strings.IndexByte(call[i:], '}'), 0)
		default:
			return text.String()
		}
	}
	return text.String()
}
