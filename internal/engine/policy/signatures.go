package policy

import (
	"baton/internal/engine/diagnose"
	"baton/internal/engine/result"
	"baton/internal/workflow/schema"
	"cmp"
	"regexp"
)

const maxSignatures = 100

func signaturesType() *schema.Type {
	var causes []string
	for _, cause := range result.Causes() {
		if cause != result.CauseCancelled {
			causes = append(causes, string(cause))
		}
	}
	text := schema.NonEmpty()
	return schema.ListOf(schema.Struct(schema.Fields{
		"name":    text,
		"pattern": text,
		"cause":   schema.OneOf(causes...),
		"summary": text,
		"advice":  text,
		"example": text,
		"retry":   schema.Bool(),
	}, "pattern", "cause")).OrNull()
}

func convertSignatures(list *schema.Node, problems *schema.Problems) []diagnose.Signature {
	if len(list.List()) > maxSignatures {
		problems.Addf(list.Pos, "There may be %d signatures", maxSignatures)
		return nil
	}

	var all []diagnose.Signature
	for _, item := range list.List() {
		written := item.Get("pattern")
		example := item.Get("example")
		pattern, err := regexp.Compile(written.Text())
		switch {
		case err != nil:
			problems.Add(schema.Problem{
				Pos:     written.Pos,
				Message: err.Error(),
				Hint:    "a pattern is a regular expression in Go's syntax",
			})
		case pattern.MatchString(""):
			problems.Addf(written.Pos, "The pattern matches an empty line, and so nearly any")
		case example != nil && !pattern.MatchString(example.Text()):
			problems.Addf(example.Pos, "The pattern does not match its example")
		}
		all = append(all, diagnose.Signature{
			Name:    cmp.Or(item.Get("name").Text(), "own"),
			Pattern: pattern,
			Cause:   result.Cause(item.Get("cause").Text()),
			Retry:   item.Get("retry").True(),
			Summary: cmp.Or(item.Get("summary").Text(), "It printed what matches '"+written.Text()+"'"),
			Advice:  item.Get("advice").Text(),
		})
	}
	return all
}
