package filetree

import (
	"errors"
	"syscall"

	"golang.org/x/sys/windows"
)

// FreeSpace returns how many bytes this user may still write under a folder.
func FreeSpace(dir string) (int64, error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return 0, err
	}
	var free uint64
	if err := windows.GetDiskFreeSpaceEx(path, &free, nil, nil); err != nil {
		return 0, err
	}
	return int64(free), nil
}

// stamp is never made on Windows, where a program can set every time of a file, and so hide a change.
type stamp struct {
	path    string
	changed int64
}

func stampOf(string) (stamp, error) { return stamp{}, errors.ErrUnsupported }

// IsFull reports whether a write failed for lack of room.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) ||
		errors.Is(err, windows.ERROR_DISK_FULL) ||
		errors.Is(err, windows.ERROR_HANDLE_DISK_FULL) ||
		errors.Is(err, windows.ERROR_DISK_QUOTA_EXCEEDED)
}

// MayNotLink reports whether a symbolic link failed for lack of the privilege, which ordinary users do not have.
func MayNotLink(err error) bool { return errors.Is(err, windows.ERROR_PRIVILEGE_NOT_HELD) }
