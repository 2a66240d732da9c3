// Package archive unpacks files from elsewhere: never outside their folder, and never without bounds.
package archive

import (
	"archive/tar"
	"archive/zip"
	"baton/internal/base/filetree"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// ErrUnsafe marks an archive that is whole, but empty, too large or reaches outside its folder.
var ErrUnsafe = errors.New("the archive is refused")

const (
	// maxPadding bounds what may follow the end of a tar archive. Programs pad it to a whole record.
	maxPadding = 1 << 20
	// hugeSize is past any limit, and far enough from the end of int64 to be subtracted from one.
	hugeSize       = 1 << 62
	mebibyte       = 1 << 20
	executableBits = 0o111
)

// Limits bounds what an archive unpacks to.
type Limits struct {
	Bytes int64
	Files int
}

// UnpackTarGz unpacks an archive that has one top folder, whose content goes into dir.
func UnpackTarGz(from io.Reader, dir string, limits Limits) error {
	unzipped, err := gzip.NewReader(from)
	if err != nil {
		return err
	}
	u, err := newUnpacker(dir, limits)
	if err != nil {
		return err
	}
	defer u.root.Close()

	entries := tar.NewReader(unzipped)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if err := u.addTarEntry(header, entries); err != nil {
			return err
		}
	}

	// Only gzip's trailer tells a whole archive from one that was cut between two files.
	_, err = io.CopyN(io.Discard, unzipped, maxPadding)
	if err == nil {
		return fmt.Errorf("%w: there is data after its end", ErrUnsafe)
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if !u.hasFile {
		return fmt.Errorf("%w: it holds no files", ErrUnsafe)
	}
	return u.dropStrayLinks()
}

// dropStrayLinks removes the links that lead outside by way of other links, which shows only once all are there.
func (u *unpacker) dropStrayLinks() error {
	var strays []string
	for name := range u.links {
		if _, err := u.root.Stat(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			strays = append(strays, name)
		}
	}
	var failures []error
	for _, name := range strays {
		failures = append(failures, u.root.Remove(name))
	}
	return errors.Join(failures...)
}

// UnpackZip unpacks a zip file into dir.
func UnpackZip(from io.ReaderAt, size int64, dir string, limits Limits) error {
	entries, err := zip.NewReader(from, size)
	if err != nil {
		return err
	}
	u, err := newUnpacker(dir, limits)
	if err != nil {
		return err
	}
	defer u.root.Close()
	for _, entry := range entries.File {
		if err := u.addZipEntry(entry); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) addZipEntry(entry *zip.File) error {
	content, err := entry.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	// As in GitHub's client, a link arrives as a file that holds its target.
	mode := entry.Mode() &^ fs.ModeSymlink
	return u.add(entry.Name, mode, int64(min(entry.UncompressedSize64, hugeSize)), content)
}

// unpacker writes the entries of one archive under root.
type unpacker struct {
	root   *os.Root
	limits Limits
	// left is what the entries so far have left of the limits.
	left Limits
	// top is the one top folder of a tar archive.
	top string
	// links holds the names of the symbolic links that have been made.
	links   map[string]bool
	hasFile bool
}

func newUnpacker(dir string, limits Limits) (*unpacker, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &unpacker{root: root, limits: limits, left: limits, links: map[string]bool{}}, nil
}

func (u *unpacker) addTarEntry(header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return u.spend(0)
	}
	top, name, _ := strings.Cut(strings.TrimPrefix(header.Name, "./"), "/")
	u.top = cmp.Or(u.top, top)
	if top != u.top || !filepath.IsLocal(top) {
		return fmt.Errorf("%w: '%s' lies outside its one top folder", ErrUnsafe, header.Name)
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeDir:
		return u.add(cmp.Or(name, "."), header.FileInfo().Mode(), header.Size, content)
	case tar.TypeSymlink:
		return u.addSymlink(name, header.Linkname)
	case tar.TypeLink:
		return u.addHardLink(name, header.Linkname)
	}
	return u.spend(header.Size)
}

func (u *unpacker) addSymlink(name, target string) error {
	if err := u.makeRoom(name, 0); err != nil {
		return err
	}
	// Repositories do hold stray links to the outside. Nothing needs them, so they are left out without an error.
	if path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir(name), target)) {
		return nil
	}

	u.links[path.Clean(name)] = true
	err := u.root.Symlink(target, name)
	if filetree.MayNotLink(err) {
		// The zip that GitHub's runner gets on Windows also has a file that holds the target.
		return u.root.WriteFile(name, []byte(target), 0o666)
	}
	return err
}

// addHardLink copies the file, since each job's copy will take that much room in any case.
func (u *unpacker) addHardLink(name, target string) error {
	inner, inside := strings.CutPrefix(strings.TrimPrefix(target, "./"), u.top+"/")
	info, err := u.root.Lstat(inner)
	if !inside || err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%w: '%s' is a hard link to no file in it", ErrUnsafe, name)
	}
	original, err := u.root.Open(inner)
	if err != nil {
		return err
	}
	defer original.Close()
	return u.add(name, info.Mode(), info.Size(), original)
}

// spend counts one entry of this size against the limits.
func (u *unpacker) spend(size int64) error {
	u.left.Files--
	u.left.Bytes -= size
	if u.left.Files < 0 || u.left.Bytes < 0 {
		return fmt.Errorf("%w: it unpacks to more than %d files or %d MiB", ErrUnsafe, u.limits.Files, u.limits.Bytes/mebibyte)
	}
	return nil
}

// makeRoom checks an entry and makes the folder for it.
func (u *unpacker) makeRoom(name string, size int64) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%w: '%s' lies outside its folder", ErrUnsafe, name)
	}
	// No honest archive writes through its own links, and a chain of them could lead out.
	for above := path.Clean(name); above != "."; above = path.Dir(above) {
		if u.links[above] {
			return fmt.Errorf("%w: '%s' lies behind a link", ErrUnsafe, name)
		}
	}
	if err := u.spend(size); err != nil {
		return err
	}
	return u.root.MkdirAll(path.Dir(path.Clean(name)), 0o777)
}

func (u *unpacker) add(name string, mode fs.FileMode, size int64, content io.Reader) error {
	if err := u.makeRoom(name, size); err != nil {
		return err
	}
	if mode.IsDir() {
		return u.root.MkdirAll(path.Clean(name), 0o777)
	}
	u.hasFile = true
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666|mode&executableBits)
	if err != nil {
		return err
	}
	// The readers hold an entry to its declared size. The wrapper hides the file's ReadFrom, so the copy is a plain one.
	if _, err := io.Copy(struct{ io.Writer }{file}, content); err != nil {
		_ = file.Close() // The failure to copy says more.
		return err
	}
	return file.Close()
}
