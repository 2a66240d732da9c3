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
	if err := unix.Statfs(dir, &stats); err != nil {
		return 0, err
	}
	if stats.Files > 0 && stats.Ffree == 0 {
		return 0, nil
	}
	return int64(stats.Bavail * uint64(stats.Bsize)), nil
}

// stamp identifies one state of a file. Whatever is done to the file changes its stamp,
// because no program can set the time of a file's last change.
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

// MayNotLink reports whether a symbolic link failed for lack of a privilege. Only Windows asks for one.
func MayNotLink(error) bool { return false }
