//go:build unix

package filetree

import "golang.org/x/sys/unix"

// FreeSpace returns how many bytes an ordinary user may still write under a folder. With no inode left, that is none.
func FreeSpace(dir string) (int64, error) {
	var stats unix.Statfs_t
	if err := unix.Statfs(dir, &stats); err != nil || stats.Files > 0 && stats.Ffree == 0 {
		return 0, err
	}
	return int64(stats.Bavail * uint64(stats.Bsize)), nil
}
