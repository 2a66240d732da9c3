//go:build unix

package filetree

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// FreeSpace returns how many bytes an ordinary user may still write under a folder. With no inode left, that is none.
func FreeSpace(dir string) (int64, error) {
	var stats unix.Statfs_t
	if err := unix.Statfs(dir, &stats); err != nil || stats.Files > 0 && stats.Ffree == 0 {
		return 0, err
	}
	return int64(stats.Bavail * uint64(stats.Bsize)), nil
}

// stamp differs after whatever is done to a file: no program can set the time of its last change.
type stamp struct {
	path    string
	inode   uint64
	changed int64
}

func stampOf(path string) (stamp, error) {
	var info unix.Stat_t
	if err := unix.Lstat(path, &info); err != nil {
		return stamp{}, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	return stamp{inode: info.Ino, changed: info.Ctim.Nano()}, nil
}

// IsFull reports whether a write failed for lack of room.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// MayNotLink is for Windows, where a symbolic link takes a privilege.
func MayNotLink(error) bool { return false }
