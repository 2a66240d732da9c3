package testenv

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// The keys of the server that StartS3 starts.
const (
	S3KeyID  = "baton"
	S3Secret = "a-secret-of-the-tests"
)

// StartS3 starts SeaweedFS, and returns the URL of a prefix in its one bucket.
func StartS3(tb testing.TB, host string) string {
	tb.Helper()
	program := Program(tb, "weed")
	dir := tb.TempDir()
	address := FreeAddress(tb, host)
	const identities = `{"identities": [{
		"name": "baton",
		"credentials": [{"accessKey": %q, "secretKey": %q}],
		"actions": ["Admin", "Read", "Write", "List"]
	}]}`
	WriteFiles(tb, dir, map[string]string{"s3.json": fmt.Sprintf(identities, S3KeyID, S3Secret)})

	portOf := func(address string) string { return address[strings.LastIndex(address, ":")+1:] }
	args := []string{
		"server", "-dir", dir, "-ip", host, "-ip.bind", host,
		"-s3", "-s3.config", filepath.Join(dir, "s3.json"), "-s3.port", portOf(address), "-s3.port.iceberg", "0",
		"-master.volumeSizeLimitMB", "256", "-volume.max", "40", "-master.peers", "none", "-master.telemetry=false",
	}
	for _, flag := range []string{
		"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc",
	} {
		args = append(args, "-"+flag, portOf(FreeAddress(tb, host)))
	}
	cmd := exec.CommandContext(tb.Context(), program, args...)
	cmd.Dir = dir
	Serve(tb, cmd, address)
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(S3KeyID, S3Secret, "")})
	if err != nil {
		tb.Fatal(err)
	}
	if err := client.MakeBucket(tb.Context(), "baton", minio.MakeBucketOptions{}); err != nil {
		tb.Fatal(err)
	}
	return "s3://baton/ci?endpoint=http://" + address
}
