//go:build unix

package archive_test

import (
	"archive/zip"
	"baton/internal/archive"
	"baton/internal/testenv"
	"bytes"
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
	if err := archive.UnpackTarGz(bytes.NewReader(testenv.Tarball(t, "top/bin/tool", "x", "top/link", "-> bin/tool", "top/out", "-> /etc")), dir, limits); err != nil {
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
	whole, dir := testenv.Tarball(t, "top/a", "first", "top/b", "second"), t.TempDir()
	for size := range whole {
		if err := archive.UnpackTarGz(bytes.NewReader(whole[:size]), dir, limits); err == nil || errors.Is(err, archive.ErrUnsafe) {
			t.Fatalf("%d of %d bytes: %v", size, len(whole), err)
		}
	}
}

func TestZipCannotEscape(t *testing.T) {
	var packed bytes.Buffer
	writer := zip.NewWriter(&packed)
	if _, err := writer.Create("../evil"); errors.Join(err, writer.Close()) != nil {
		t.Fatal(err)
	}
	if err := archive.UnpackZip(bytes.NewReader(packed.Bytes()), int64(packed.Len()), t.TempDir(), limits); !errors.Is(err, archive.ErrUnsafe) {
		t.Error(err)
	}
}
