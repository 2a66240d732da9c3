//go:build unix

package bench

import (
	"baton/internal/storage/toolkit"
	"baton/internal/testenv"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

const (
	artifactSize = 1_000_000_000
	fileVariable = "BENCH_ARTIFACT"
)

// TestMain lets this binary stand in for Node, as an action that moves a file up and down. It speaks the
// protocol as GitHub's client does, less its zipping and hashing, which would be most of what is measured.
func TestMain(m *testing.M) {
	if path := os.Getenv(fileVariable); os.Args[len(os.Args)-1] == "--version" {
		fmt.Println("v24.0.0")
	} else if path == "" {
		m.Run()
	} else if err := roundTrip(path); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1) //nolint:forbidigo // this is the action's main
	}
}

func send(method, url string, body io.Reader, into io.Writer) error {
	request, err := http.NewRequest(method, url, body) //nolint:noctx // the process does nothing else
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("ACTIONS_RUNTIME_TOKEN"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s", request.URL.Path, response.Status)
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{into}, response.Body, make([]byte, 512<<10))
	return err
}

func call(method, members, member string) (string, error) {
	payload, _ := base64.RawURLEncoding.DecodeString(strings.Split(os.Getenv("ACTIONS_RUNTIME_TOKEN"), ".")[1])
	var claims, answer map[string]any
	var body strings.Builder
	if err := json.Unmarshal(payload, &claims); err != nil {
		return "", err
	}
	url := strings.TrimSuffix(os.Getenv("ACTIONS_RESULTS_URL"), "/") + toolkit.TwirpPrefix + "ArtifactService/" + method
	if err := send("POST", url, strings.NewReader(fmt.Sprintf(`{"workflow_run_backend_id":%q,"name":"a"%s}`, claims["run_key"], members)), &body); err != nil {
		return "", err
	}
	err := json.Unmarshal([]byte(body.String()), &answer)
	return fmt.Sprint(answer[member]), err
}

func roundTrip(path string) error {
	const blockSize = 8 << 20
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	url, err := call("CreateArtifact", "", "signed_upload_url")
	if err != nil {
		return err
	}
	var uploads errgroup.Group
	uploads.SetLimit(4)
	list := "<BlockList>"
	for offset := int64(0); offset < artifactSize; offset += blockSize {
		list += fmt.Sprintf("<Latest>%d</Latest>", offset)
		uploads.Go(func() error {
			return send("PUT", fmt.Sprintf("%s&comp=block&blockid=%d", url, offset), io.NewSectionReader(file, offset, blockSize), io.Discard)
		})
	}
	if err := cmp.Or(uploads.Wait(), send("PUT", url+"&comp=blocklist", strings.NewReader(list+"</BlockList>"), io.Discard)); err != nil {
		return err
	}
	_, finalizeErr := call("FinalizeArtifact", fmt.Sprintf(`,"size":%d,"hash":"sha256:%s"`, artifactSize, os.Getenv("BENCH_DIGEST")), "")
	url, signErr := call("GetSignedArtifactURL", "", "signed_url")
	copied, err := os.Create("copy")
	if err = cmp.Or(finalizeErr, signErr, err); err != nil {
		return err
	}
	return cmp.Or(send("GET", url, nil, copied), copied.Close())
}

func BenchmarkArtifact1GB(b *testing.B) {
	path := filepath.Join(b.TempDir(), "data")
	hash := sha256.New()
	file, err := os.Create(path)
	if err == nil {
		_, err = io.CopyN(io.MultiWriter(file, hash), rand.NewChaCha8([32]byte{}), artifactSize)
	}
	self, selfErr := os.Executable()
	if err = cmp.Or(err, selfErr, file.Close()); err != nil {
		b.Fatal(err)
	}
	bed := newBed(b, header+"  move: {runs-on: self-hosted, steps: [uses: $/move]}")
	testenv.WriteFiles(b, bed.dir, map[string]string{"move/action.yml": "runs: {using: node24, main: action.yml}"})
	bed.race(contender{"baton", []string{bed.baton, "run", "--node", "24=" + self, "--env", fileVariable + "=" + path, "--env", fmt.Sprintf("BENCH_DIGEST=%x", hash.Sum(nil))}},
		bash(fmt.Sprintf("cp %[1]s %[1]s.copy && sha256sum %[1]s.copy && rm %[1]s.copy", path)))
}
