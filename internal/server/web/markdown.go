package web

import (
	"bytes"
	"sync"

	"github.com/a-h/templ"
	"github.com/microcosm-cc/bluemonday"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"
)

// sanitiser keeps no id and no class, with which a summary could pass for a part of the page.
// It keeps no image either, since that would be fetched with the viewer's session.
var sanitiser = sync.OnceValue(func() *bluemonday.Policy {
	p := bluemonday.NewPolicy()
	p.AllowElements("h1", "h2", "h3", "h4", "h5", "h6", "p", "br", "hr", "pre", "blockquote", "details", "summary", "div")
	p.AllowElements("b", "i", "em", "strong", "del", "s", "sub", "sup", "kbd", "code", "span")
	p.AllowElements("ul", "ol", "li", "dl", "dt", "dd")
	p.AllowElements("table", "thead", "tbody", "tfoot", "tr", "th", "td")
	p.AllowStandardURLs()
	p.AllowAttrs("href").OnElements("a")
	p.AllowAttrs("colspan", "rowspan").Matching(bluemonday.Integer).OnElements("td", "th")
	return p
})

// converter lets HTML through, since the sanitiser comes after it.
var converter = sync.OnceValue(func() goldmark.Markdown {
	return goldmark.New(
		goldmark.WithExtensions(extension.Table, extension.Strikethrough, extension.Linkify),
		goldmark.WithRendererOptions(html.WithUnsafe()),
	)
})

// markdown renders the summary of a step, which is untrusted.
func markdown(text string) templ.Component {
	var out bytes.Buffer
	_ = converter().Convert([]byte(text), &out) // A buffer takes everything.
	return templ.Raw(sanitiser().Sanitize(out.String()))
}
