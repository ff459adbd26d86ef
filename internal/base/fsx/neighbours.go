//go:build linux

package fsx

import "golang.org/x/sys/unix"

// Neighbours is Disk for reading many files in sorted order. It keeps the last directory open, which spares the kernel
// the walk to each file, and it leaves access times alone, which spares a write of each inode. It is for one goroutine,
// which must call Close.
type Neighbours struct {
	disk
	parent string // "" if dir is not open
	dir    int
}

// Open is Disk.Open.
func (n *Neighbours) Open(path string, flags int) (File, error) {
	if flags == unix.O_RDONLY {
		if f, err := openFile(n.openInParent, path, unix.O_RDONLY|unix.O_NOATIME); err == nil {
			return f, nil
		}
	}
	return Disk.Open(path, flags) // this can also open unreadable files, and those of other users
}

func (n *Neighbours) openInParent(path string, flags int) (_ int, err error) {
	if parent := Parent(path); parent != n.parent {
		n.Close()
		if n.dir, err = open(parent, unix.O_PATH|unix.O_DIRECTORY); err != nil {
			return -1, err
		}
		n.parent = parent
	}
	return openAt(n.dir, Base(path), flags, 0)
}

// Close closes the directory that is open, if any.
func (n *Neighbours) Close() {
	if n.parent != "" {
		unix.Close(n.dir)
		n.parent = ""
	}
}
