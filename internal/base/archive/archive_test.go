//go:build unix

package archive_test

import (
	"archive/tar"
	"archive/zip"
	"baton/internal/base/archive"
	"baton/internal/testenv"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var limits = archive.Limits{Bytes: 100, Files: 4}

func TestNothingLandsOutside(t *testing.T) {
	for name, entries := range map[string][]string{
		"dots":          {"top/../../evil", "x"},
		"dots first":    {"../evil", "x"},
		"absolute":      {"/evil", "x"},
		"second top":    {"top/a", "x", "other/evil", "x"},
		"chained links": {"top/a/self", "-> ..", "top/a/self/up", "-> ..", "top/a/self/up/evil", "x"},
		"empty":         {},
		"many bytes":    {"top/a", strings.Repeat("x", 101)},
		"many files":    {"top/a", "", "top/b", "", "top/c", "", "top/d", "", "top/e", ""},
	} {
		parent := t.TempDir()
		err := archive.UnpackTarGz(bytes.NewReader(testenv.Tarball(t, entries...)), filepath.Join(parent, "dir"), limits)
		if around, _ := os.ReadDir(parent); !errors.Is(err, archive.ErrUnsafe) || len(around) != 1 {
			t.Errorf("%s: %v, with %v", name, err, around)
		}
	}
}

func TestModesAndInnerLinksAreKeptAndOuterLinksDropped(t *testing.T) {
	dir := t.TempDir()
	packed := testenv.Tarball(t, "top/bin/tool", "x", "top/link", "-> bin/tool", "top/out", "-> /etc")
	if err := archive.UnpackTarGz(bytes.NewReader(packed), dir, limits); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(filepath.Join(dir, "link")); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("%v, %v", info, err)
	}
	if _, err := os.Lstat(filepath.Join(dir, "out")); err == nil {
		t.Error("a link to the outside was made")
	}
}

func TestEveryTruncationIsNoticed(t *testing.T) {
	whole := testenv.Tarball(t, "top/a", "first", "top/b", "second")
	dir := t.TempDir()
	for size := range whole {
		err := archive.UnpackTarGz(bytes.NewReader(whole[:size]), dir, limits)
		if err == nil || errors.Is(err, archive.ErrUnsafe) {
			t.Fatalf("%d of %d bytes: %v", size, len(whole), err)
		}
	}
}

func TestZipCannotEscape(t *testing.T) {
	var packed bytes.Buffer
	writer := zip.NewWriter(&packed)
	if _, err := writer.Create("../evil"); err != nil {
		t.Fatal(err)
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	err := archive.UnpackZip(bytes.NewReader(packed.Bytes()), int64(packed.Len()), t.TempDir(), limits)
	if !errors.Is(err, archive.ErrUnsafe) {
		t.Error(err)
	}
}

func TestALinkThatLeadsOutThroughAnotherIsDropped(t *testing.T) {
	dir := t.TempDir()
	packed := testenv.Tarball(t, "top/out", "-> d/up/..", "top/d/up", "-> ..", "top/dangling", "-> none", "top/f", "")
	if err := archive.UnpackTarGz(bytes.NewReader(packed), dir, limits); err != nil {
		t.Fatal(err)
	}
	for name, kept := range map[string]bool{"out": false, "d/up": true, "dangling": true} {
		if _, err := os.Lstat(filepath.Join(dir, name)); (err == nil) != kept {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestHardLinks(t *testing.T) {
	for target, want := range map[string]error{
		"top/a":    nil,
		"top/none": archive.ErrUnsafe,
		"top/../a": archive.ErrUnsafe,
		"a":        archive.ErrUnsafe,
	} {
		var packed bytes.Buffer
		zipper := gzip.NewWriter(&packed)
		writer := tar.NewWriter(zipper)
		if err := writer.WriteHeader(&tar.Header{Name: "top/a", Size: 1}); err != nil {
			t.Fatal(err)
		}
		if _, err := writer.Write([]byte("x")); err != nil {
			t.Fatal(err)
		}
		link := &tar.Header{Name: "top/b", Typeflag: tar.TypeLink, Linkname: target}
		if err := errors.Join(writer.WriteHeader(link), writer.Close(), zipper.Close()); err != nil {
			t.Fatal(err)
		}
		dir := t.TempDir()
		err := archive.UnpackTarGz(&packed, dir, limits)
		if content, _ := os.ReadFile(filepath.Join(dir, "b")); !errors.Is(err, want) || want == nil && string(content) != "x" {
			t.Errorf("%s: %q, %v", target, content, err)
		}
	}
}
