package actions

import (
	"baton/internal/base/download"
	"baton/internal/forge/github"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
)

const (
	maxRefList = 64 << 20
	maxArchive = 512 << 20
)

// TokenVariable names the token for an origin that is not the run's GitHub.
const TokenVariable = "BATON_ACTIONS_TOKEN"

// Origin is where actions come from: GitHub, an Enterprise Server, or a mirror with the same URLs.
type Origin struct {
	URL   *url.URL
	Token string
}

func (o Origin) address(path string) string {
	return strings.TrimSuffix(o.URL.String(), "/") + "/" + path
}

// gitAuthorization returns the header in which GitHub takes a token on its git and archive URLs.
func (o Origin) gitAuthorization() string {
	if o.Token == "" {
		return ""
	}
	return "Basic " + base64.StdEncoding.EncodeToString([]byte("x-access-token:"+o.Token))
}

// refLine matches a line of git's list of refs, in the form of the smart protocol or of a plain file.
// It captures the commit and the name, as in "COMMIT refs/tags/v1".
var refLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`([0-9a-f]{40})[ \t](refs/(?:heads|tags)/[^\x00\n]+)`)
})

// refs returns the commit of each branch and tag, by its full name.
// It asks git rather than the REST API, which allows an anonymous client 60 requests an hour.
func (o Origin) refs(ctx context.Context, policy download.Policy, repository string) (map[string]string, error) {
	text, err := policy.Text(ctx, download.Request{
		URL:           o.address(repository + ".git/info/refs?service=git-upload-pack"),
		Authorization: o.gitAuthorization(),
		Limit:         maxRefList,
		Accept:        checkRefList,
	})
	if err != nil {
		return nil, err
	}
	refs := map[string]string{}
	for _, match := range refLine().FindAllStringSubmatch(text, -1) {
		refs[match[2]] = match[1]
	}
	return refs, nil
}

// checkRefList refuses an answer that was cut short, or is something else, such as a proxy's page.
func checkRefList(file *os.File) error {
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	list := string(data)
	var complete bool
	if isSmart := strings.HasPrefix(list, "001e# service="); isSmart {
		complete = strings.HasSuffix(list, "\n0000")
	} else {
		complete = refLine().MatchString(list)
	}
	if !complete {
		return errors.New("the answer is no complete list of refs")
	}
	return nil
}

// pick returns the commit that a ref names, or "". As in git, a tag wins over a branch,
// and an annotated tag stands for its commit.
func pick(refs map[string]string, ref string) string {
	for _, name := range []string{ref, "refs/tags/" + ref, "refs/heads/" + ref} {
		for _, form := range []string{name + "^{}", name} {
			if commit, ok := refs[form]; ok {
				return commit
			}
		}
	}
	return ""
}

// fetchFunc makes one download under a policy.
type fetchFunc func(download.Policy, download.Request) error

// archive calls fetch for the places where a commit's archive may be, until one has it.
// For a private repository, only the API's URL is documented to work.
func (o Origin) archive(policy download.Policy, repository, commit string, fetch fetchFunc) error {
	web := download.Request{
		URL:           o.address(fmt.Sprintf("%s/archive/%s.tar.gz", repository, commit)),
		Authorization: o.gitAuthorization(),
		Limit:         maxArchive,
	}
	if o.Token == "" {
		return fetch(policy, web)
	}
	api := download.Request{
		URL:           fmt.Sprintf("%s/repos/%s/tarball/%s", github.APIRoot(o.URL), repository, commit),
		Authorization: "Bearer " + o.Token,
		Limit:         maxArchive,
	}

	// The API's rate limit does not bind the other URL, so it is waited out only if that one refuses.
	hasty := policy
	hasty.MaxWait = 0
	err := fetch(hasty, api)
	failure, gaveUp := errors.AsType[*download.Unreachable](err)
	worthAnother := isRefusal(err) || gaveUp && failure.Answered
	if !worthAnother {
		return err
	}
	err = fetch(policy, web)
	if gaveUp && isRefusal(err) {
		return fetch(policy, api)
	}
	return err
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*download.Refused](err)
	return refused
}
