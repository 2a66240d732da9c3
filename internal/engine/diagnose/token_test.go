package diagnose

import (
	"baton/internal/engine/result"
	"testing"
)

func TestOnlyAStepThatWasGivenTheEmptyTokenIsBlamedOnIt(t *testing.T) {
	given := TokenUse{Given: true, Inputs: []string{"token"}, Remedy: "give one"}
	for _, c := range []struct {
		line   string
		use    TokenUse
		tests  []result.Problem
		blamed bool
	}{
		{line: "Input required and not supplied: token", use: given, blamed: true},
		{line: "HttpError: Bad credentials", use: given, blamed: true},
		{line: "Input required and not supplied: github-token", use: given},
		{line: "HttpError: Bad credentials", use: TokenUse{Remedy: "give one"}},
		{line: "HttpError: Bad credentials", use: given, tests: []result.Problem{{Name: "test_login"}}},
		{line: "SyntaxError: Unexpected token", use: given},
	} {
		fault := result.Fault{Cause: result.CauseCode, Evidence: []string{c.line}, Tests: c.tests}
		BlameMissingToken(&fault, c.use)
		if blamed := fault.Cause == result.CauseConfig && fault.Advice == "give one"; blamed != c.blamed {
			t.Errorf("%q with %+v gives %+v", c.line, c.use, fault)
		}
	}
}
