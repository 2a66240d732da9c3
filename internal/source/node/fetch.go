package node

import (
	"baton/internal/base/archive"
	"baton/internal/base/download"
	"baton/internal/base/filetree"
	"baton/internal/engine/result"
	"baton/internal/source/quota"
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
	maxChecksumList  = 1 << 20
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
	return result.CauseConfig // The mirror has no build that is sound and fits this machine.
}

// release is an official build for this machine.
type release struct {
	version version
	// folder is the one folder in the archive, and file the archive's name.
	folder, file string
	checksum     string
}

// fetch puts the newest official build of a major version into the tool cache, and returns its program.
// With a substitute at hand, it does not wait long for the mirror.
func (f *Finder) fetch(major int, hasSubstitute bool) (string, error) {
	if f.config.Offline {
		return "", errOffline
	}
	policy := f.config.Policy
	if hasSubstitute {
		policy = policy.Impatient()
	}
	checksums, err := policy.Text(f.lifetime, download.Request{
		URL:   f.address(fmt.Sprintf("latest-v%d.x/SHASUMS256.txt", major)),
		Limit: maxChecksumList,
	})
	if err != nil {
		return "", err
	}
	newest, err := findRelease(checksums, major)
	if err != nil {
		return "", err
	}
	if err := f.install(newest); err != nil {
		return "", err
	}
	return programIn(f.home(newest.version)), nil
}

func (f *Finder) address(path string) string {
	return strings.TrimSuffix(f.config.Mirror, "/") + "/" + path
}

// findRelease finds this machine's build in a list of checksums, with lines like "DIGEST  node-v24.1.2-linux-x64.tar.gz".
func findRelease(checksums string, major int) (release, error) {
	platform := runtime.GOOS + "-" + arch()
	extension := ".tar.gz"
	if runtime.GOOS == "windows" {
		platform = "win-" + arch()
		extension = ".zip"
	}
	const checksumPattern = `([0-9a-f]{64})`
	folderPattern := fmt.Sprintf(`(node-v(%d\.\d+\.\d+)-%s)`, major, platform)
	linePattern := regexp.MustCompile(`(?m)^` + checksumPattern + `  ` + folderPattern + regexp.QuoteMeta(extension) + `$`)

	match := linePattern.FindStringSubmatch(checksums)
	if match == nil {
		return release{}, fmt.Errorf("there is no official build for %s", platform)
	}
	v, _ := parseVersion(match[3]) // The pattern has checked its form.
	return release{version: v, folder: match[2], file: match[2] + extension, checksum: match[1]}, nil
}

// install downloads and unpacks a release, unless another process has done so.
func (f *Finder) install(r release) error {
	home := f.home(r.version)
	marker := home + completeSuffix
	if exists(marker) && !exists(programIn(home)) {
		if err := filetree.Remove(marker); err != nil {
			return err
		}
	}
	return filetree.Install(f.lifetime, home, marker, func(scratch *os.File, staging string) error {
		request := download.Request{
			URL:    f.address(fmt.Sprintf("v%s/%s", r.version, r.file)),
			Limit:  maxArchive,
			Accept: func(file *os.File) error { return unpackVerified(file, r, staging) },
		}
		if err := f.config.Policy.Fetch(f.lifetime, request, scratch); err != nil {
			return err
		}
		if _, starts := f.versionOf(programIn(staging)); !starts {
			return errors.New("the official build does not start on this machine")
		}
		return nil
	})
}

// RemoveUnfinished removes what killed downloads of Node have left in a tool cache.
func RemoveUnfinished(toolCache string) error {
	return quota.RemoveUnfinished(quota.Find(toolCache, "node/*/*"))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// unpackVerified checks a release's archive against its checksum, and makes dir of the folder in it.
func unpackVerified(file *os.File, r release, dir string) error {
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != r.checksum {
		return errChecksum
	}
	limits := archive.Limits{Bytes: maxUnpackedBytes, Files: maxUnpackedFiles}
	if runtime.GOOS != "windows" {
		return download.Unpack(io.NewSectionReader(file, 0, size), dir, limits)
	}
	outer := dir + ".zip"
	if err := archive.UnpackZip(file, size, outer, limits); err != nil {
		return errors.Join(err, filetree.Remove(outer))
	}
	if err := os.Rename(filepath.Join(outer, r.folder), dir); err != nil {
		return errors.Join(err, filetree.Remove(outer))
	}
	return filetree.Remove(outer)
}
