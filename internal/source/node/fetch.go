package node

import (
	"baton/internal/base/archive"
	"baton/internal/base/download"
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// OfficialMirror is where Node's own builds are.
const OfficialMirror = "https://nodejs.org/dist"

const (
	maxArchive       = 256 << 20
	maxUnpackedBytes = 1 << 30
	maxUnpackedFiles = 50_000
)

var (
	errOffline  = errors.New("Baton is offline")
	errChecksum = errors.New("the archive does not match its checksum")
)

// causeOf classifies an error of fetch.
func causeOf(err error) result.Cause {
	failure, unreachable := errors.AsType[*download.Unreachable](err)
	_, onDisk := errors.AsType[*fs.PathError](err)
	switch {
	case filetree.IsFull(err):
		return result.CauseDiskFull
	case onDisk:
		return result.CauseExecutor
	case errors.Is(err, errOffline), unreachable && !errors.Is(failure.Last, errChecksum):
		return result.CauseNetwork
	}
	return result.CauseConfig // the mirror has no build that is sound and fits this machine
}

// fetch puts the newest official build of a major version into the tool cache.
func (f *Finder) fetch(major int, hasSubstitute bool) (string, error) {
	if f.Offline {
		return "", errOffline
	}
	mirror := strings.TrimSuffix(f.Mirror, "/")
	policy := f.Policy
	if hasSubstitute {
		policy = policy.Impatient()
	}
	sums, err := policy.Text(f.lifetime, download.Request{
		URL:   fmt.Sprintf("%s/latest-v%d.x/SHASUMS256.txt", mirror, major),
		Limit: 1 << 20,
	})
	if err != nil {
		return "", err
	}
	platform := runtime.GOOS + "-" + arch()
	extension := ".tar.gz"
	if runtime.GOOS == "windows" {
		platform = "win-" + arch()
		extension = ".zip"
	}
	line := regexp.MustCompile(fmt.Sprintf(`(?m)^([0-9a-f]{64})  (node-v(%d\.\d+\.\d+)-%s)%s$`, major, platform, regexp.QuoteMeta(extension))).FindStringSubmatch(sums)
	if line == nil {
		return "", fmt.Errorf("there is no official build for %s", platform)
	}
	v, _ := parseVersion(line[3])
	marker := f.home(v) + ".complete"
	if exists(marker) && !exists(programIn(f.home(v))) {
		if err := filetree.Remove(marker); err != nil {
			return "", err
		}
	}
	err = filetree.Install(f.lifetime, f.home(v), marker, func(scratch *os.File, staging string) error {
		request := download.Request{URL: fmt.Sprintf("%s/v%s/%s%s", mirror, v, line[2], extension), Limit: maxArchive}
		request.Accept = func(file *os.File) error { return unpackVerified(file, line[1], line[2], staging) }
		if err := f.Policy.Fetch(f.lifetime, request, scratch); err != nil {
			return err
		}
		if _, starts := f.versionOf(programIn(staging)); !starts {
			return errors.New("the official build does not start on this machine")
		}
		return nil
	})
	return programIn(f.home(v)), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func unpackVerified(file *os.File, checksum, top, dir string) error {
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != checksum {
		return errChecksum
	}
	limits := archive.Limits{Bytes: maxUnpackedBytes, Files: maxUnpackedFiles}
	if runtime.GOOS != "windows" {
		return download.Unpack(io.NewSectionReader(file, 0, size), dir, limits)
	}
	outer := dir + ".zip"
	return cmp.Or(archive.UnpackZip(file, size, outer, limits), os.Rename(filepath.Join(outer, top), dir), filetree.Remove(outer))
}
