package filetree

import (
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/windows"
)

// FreeSpace returns how many bytes this user may still write under a folder.
func FreeSpace(dir string) (int64, error) {
	path, err := windows.UTF16PtrFromString(dir)
	var free uint64
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	}
	return int64(free), err
}

// stamp is never had: on Windows a program can set every time of a file, and so hide a change.
type stamp struct {
	path    string
	changed int64
}

func stampOf(string) (stamp, error) { return stamp{}, errors.ErrUnsupported }

// IsFull reports whether a write failed for lack of room.
func IsFull(err error) bool {
	return slices.ContainsFunc([]error{syscall.ENOSPC, windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}, func(full error) bool {
		return errors.Is(err, full)
	})
}

// MayNotLink reports whether a symbolic link failed for lack of the privilege, which ordinary users do not have.
func MayNotLink(err error) bool { return errors.Is(err, windows.ERROR_PRIVILEGE_NOT_HELD) }
