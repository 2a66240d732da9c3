//go:build unix

package bench

import (
	"baton/internal/storage/toolkit"
	"baton/internal/testenv"
	"baton/internal/testenv/expect"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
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
	if os.Args[len(os.Args)-1] == "--version" {
		fmt.Println("v24.0.0")
		return
	}
	path := os.Getenv(fileVariable)
	if path == "" {
		m.Run()
		return
	}
	if err := roundTrip(path); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1) //nolint:forbidigo // This is the action's main function.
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
	// The wrapper hides ReadFrom, so that the large buffer is used.
	_, err = io.CopyBuffer(struct{ io.Writer }{into}, response.Body, make([]byte, 512<<10))
	return err
}

// call calls a method of the artifact service with more members in its request, and returns one member of the answer.
func call(method, members, wanted string) (string, error) {
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(os.Getenv("ACTIONS_RUNTIME_TOKEN"), ".")[1])
	if err != nil {
		return "", fmt.Errorf("decode the job's token: %w", err)
	}
	var claims struct {
		RunKey string `json:"run_key"`
	}
	if err := json.Unmarshal(payload, &claims); err != nil {
		return "", fmt.Errorf("read the job's token: %w", err)
	}

	url := strings.TrimSuffix(os.Getenv("ACTIONS_RESULTS_URL"), "/") + toolkit.TwirpPrefix + "ArtifactService/" + method
	request := fmt.Sprintf(`{"workflow_run_backend_id":%q,"name":"a"%s}`, claims.RunKey, members)
	var body bytes.Buffer
	if err := send(http.MethodPost, url, strings.NewReader(request), &body); err != nil {
		return "", err
	}
	var answer map[string]any
	if err := json.Unmarshal(body.Bytes(), &answer); err != nil {
		return "", fmt.Errorf("read the answer to %s: %w", method, err)
	}
	return fmt.Sprint(answer[wanted]), nil
}

func roundTrip(path string) error {
	if err := upload(path); err != nil {
		return fmt.Errorf("upload: %w", err)
	}
	if err := download("copy"); err != nil {
		return fmt.Errorf("download: %w", err)
	}
	return nil
}

func upload(path string) error {
	const blockSize = 8 << 20
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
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
			block := io.NewSectionReader(file, offset, blockSize)
			return send(http.MethodPut, fmt.Sprintf("%s&comp=block&blockid=%d", url, offset), block, io.Discard)
		})
	}
	if err := uploads.Wait(); err != nil {
		return err
	}
	if err := send(http.MethodPut, url+"&comp=blocklist", strings.NewReader(list+"</BlockList>"), io.Discard); err != nil {
		return err
	}

	members := fmt.Sprintf(`,"size":%d,"hash":"sha256:%s"`, artifactSize, os.Getenv("BENCH_DIGEST"))
	_, err = call("FinalizeArtifact", members, "")
	return err
}

func download(path string) error {
	url, err := call("GetSignedArtifactURL", "", "signed_url")
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	err = send(http.MethodGet, url, nil, file)
	return errors.Join(err, file.Close())
}

func BenchmarkArtifact1GB(b *testing.B) {
	path := filepath.Join(b.TempDir(), "data")
	hash := sha256.New()
	file, err := os.Create(path)
	expect.NoError(b, err)
	_, err = io.CopyN(io.MultiWriter(file, hash), rand.NewChaCha8([32]byte{}), artifactSize)
	expect.NoError(b, err)
	expect.NoError(b, file.Close())
	self, err := os.Executable()
	expect.NoError(b, err)

	bed := newBed(b, header+"  move: {runs-on: self-hosted, steps: [uses: $/move]}")
	testenv.WriteFiles(b, bed.dir, map[string]string{"move/action.yml": "runs: {using: node24, main: action.yml}"})
	baton := []string{
		bed.baton, "run", "--node", "24=" + self,
		"--env", fileVariable + "=" + path,
		"--env", fmt.Sprintf("BENCH_DIGEST=%x", hash.Sum(nil)),
	}
	bed.race(contender{"baton", baton}, bash(fmt.Sprintf("cp %[1]s %[1]s.copy && sha256sum %[1]s.copy && rm %[1]s.copy", path)))
}
