package diagnose

import (
	"regexp"
	"strings"
	"sync"
)

// These are parts of the patterns of secretForms.
const (
	secretWord = `token|secret|passw(?:or)?d|passphrase|credentials?|` +
		`(?:api|access|private|account|signing|license|secret)[_-]?key|` +
		`auth|authorization|cookie|_key|_pat|_pwd|_pass`
	// secretName is a name that ends with such a word, or goes on in capitals after it, as in DEPLOY_TOKEN_EU.
	secretName = `[\w.-]*(?:` + secretWord + `)(?-i:_[A-Z0-9_]+)?`

	// These are the ways to give a name a value: `name = `, `"name": ` and `name: `. A quote may be escaped.
	nameAndEquals      = `\b` + secretName + `\\?["']?\s*=\s*`
	quotedNameAndColon = `\b` + secretName + `\\?["']\s*:\s*`
	bareNameAndColon   = `(?:^|[\s,{(])` + secretName + `: +`
	// secretValue is a quoted text or a word of at least four characters. The scheme of a header may come before it.
	secretValue = `(?:(?:bearer|basic|token) )?(?:\\?"[^"]*"|'[^']*'|[^\s"',;&=]\S{3,})`

	// tokenPrefix is how the tokens of well-known services start, and Baton's own.
	tokenPrefix = `gh[pousr]_|github_pat_|glpat-|hf_|npm_|pypi-Ag|baton_|xox[abeprs]-|sk-|[sr]k_live_|dckr_pat_|AIza|ya29\.`
)

// secretForm is one way in which a credential shows up in a log.
type secretForm struct {
	// pattern ignores case. Its group, if it has one, is the text that leads up to the secret, which stays.
	pattern string
	reason  string
	// In example, the test puts a long run of letters in the place of SECRET. It expects that to be hidden.
	example string
}

// secretForms are joined into one pattern. Where several match at one place, the first wins.
var secretForms = []secretForm{
	{
		pattern: `(://)[^\s/@]+@`,
		reason:  "A URL can have a user and a password before its host.",
		example: "https://me:SECRET@example.test/a.git",
	},
	{
		pattern: `(\b(?:bearer|basic) )[\w.+/=~-]{8,}`,
		reason:  "An HTTP header gives its scheme, and then the credential.",
		example: "sent Bearer SECRET",
	},
	{
		pattern: `(https?://[^\s?"']+\?)[^\s"')]+`,
		reason:  "The query of a signed URL is a credential.",
		example: "GET https://example.test/a?sig=SECRET",
	},
	{
		pattern: `(::add-mask::|\bcookie: ).+`,
		reason:  "All the rest of the line is secret.",
		example: "Cookie: a=1; b=SECRET",
	},
	{
		pattern: `(hooks\.slack\.com/|/api/webhooks/)[^\s"']{4,}`,
		reason:  "The path of a chat's webhook is its credential.",
		example: "example.test/api/webhooks/SECRET",
	},
	{
		pattern: `(\b(?:mysql|mariadb)\w*(?: .*)? -p|\bpassw(?:or)?d:)[^\s"']{4,}`,
		reason:  "A password can follow its flag or its label without a space.",
		example: "mysqldump shop -pSECRET",
	},
	{
		pattern: `(<` + secretName + `>)[^<]+`,
		reason:  "An element of XML is named for a secret.",
		example: "<password>SECRET</password>",
	},
	{
		pattern: `((?:--` + secretName + `|\s-u|\s--user|login\b.*\s-p)[ =])[^\s-]\S*`,
		reason:  "A flag is named for a secret, or is one that curl or docker login takes a password with.",
		example: "publish --api-key SECRET",
	},
	{
		pattern: `(` + nameAndEquals + `|` + quotedNameAndColon + `|` + bareNameAndColon + `)` + secretValue,
		reason:  "A setting is named for a secret.",
		example: `{"client_secret": "SECRET"}`,
	},
	{
		pattern: `((?:^|\s)(?-i:[A-Z][A-Z0-9_]{2,})=)(?:"[^"]*"|'[^']*'|\S{6,})`,
		reason:  "Any variable may hold a secret, though hardly one as short as the 1 or INFO of a hint.",
		example: "ran with DSN=SECRET",
	},
	{
		pattern: `(?-i:\b(?:` + tokenPrefix + `)[\w.-]{16,})`,
		reason:  "Many services start their tokens with a prefix of their own.",
		example: "refused hf_SECRET",
	},
	{
		pattern: `(?-i:\b(?:AKIA|ASIA)[A-Z0-9]{16}\b)`,
		reason:  "The id of an access key of AWS has a prefix and a fixed length.",
		example: "refused AKIASECRET",
	},
	{
		pattern: `(?-i:\beyJ[\w-]{8,}\.[\w-]+\.[\w-]*)`,
		reason:  "A JSON web token has three parts, and the first is an object in base 64.",
		example: "refused eyJSECRET.a.b",
	},
	{
		pattern: `-----BEGIN [A-Z ]*PRIVATE KEY.*`,
		reason:  "A private key may follow its heading on the same line.",
		example: "-----BEGIN PRIVATE KEY----- SECRET",
	},
	{
		pattern: `^\s*[A-Za-z0-9+/]{60,}={0,2}$`,
		reason:  "A long line of nothing but base 64 may be part of a key.",
		example: "SECRETSECRETSECRETSECRET",
	},
}

var anySecret = sync.OnceValue(func() *regexp.Regexp {
	var patterns []string
	for _, form := range secretForms {
		patterns = append(patterns, form.pattern)
	}
	return regexp.MustCompile(`(?i)` + strings.Join(patterns, "|"))
})

// hideSecrets replaces each credential in a text with three stars.
func hideSecrets(text string) string {
	var out strings.Builder
	copied := 0
	for _, match := range anySecret().FindAllStringSubmatchIndex(text, -1) {
		// The secret starts where its form's group ends. The groups of the other forms have the bounds -1.
		start := match[0]
		for groupEnd := 3; groupEnd < len(match); groupEnd += 2 {
			start = max(start, match[groupEnd])
		}
		out.WriteString(text[copied:start] + hidden)

		copied = match[1]
		if text[copied-1] == '@' { // The @ before a URL's host stays.
			copied--
		}
	}
	return out.String() + text[copied:]
}
