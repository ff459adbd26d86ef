//go:build linux

package fsx

import (
	"slices"

	"golang.org/x/sys/unix"
)

// These are the flags for the methods of FS that only Linux defines.
const (
	PathOnly  = unix.O_PATH           // Open an entry of any type, for its metadata only
	NoReplace = unix.RENAME_NOREPLACE // Rename fails if the new name is taken
	Exchange  = unix.RENAME_EXCHANGE  // Rename makes two entries trade places
)

// Disk is the real filesystem.
var Disk disk

type disk struct{}

func (disk) Lstat(path string) (Stat, error) {
	fd, err := openToRead(path, unix.O_PATH)
	if absent(err) {
		return Stat{}, nil
	}
	if err != nil {
		return Stat{}, pathError("stat", path, err)
	}
	defer unix.Close(fd)
	st, err := StatAt(fd, "")
	return st, pathError("stat", path, err)
}

// Probe describes the entry at path. It returns the zero Stat if the entry is missing or can't be examined, so it suits
// callers that treat those cases alike.
func Probe(path string) Stat {
	fd, err := open(path, unix.O_PATH)
	if err != nil {
		return Stat{}
	}
	defer unix.Close(fd)
	st, _ := StatAt(fd, "")
	return st
}

// ProbeAll returns the result of Probe for each path. Consecutive paths in one directory share one opening of that
// directory, so sorted paths are quickest.
func ProbeAll(paths []string) []Stat {
	stats := make([]Stat, len(paths))
	for start, end := 0, 0; start < len(paths); start = end {
		parent := Parent(paths[start])
		for end < len(paths) && Parent(paths[end]) == parent {
			end++
		}
		dir, err := open(parent, unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			continue
		}
		for i := start; i < end; i++ {
			stats[i], _ = StatAt(dir, Base(paths[i]))
		}
		unix.Close(dir)
	}
	return stats
}

// ProbeIn is Probe for many names in one directory. It calls visit with the index and the metadata of each name.
func ProbeIn(dir string, names []string, visit func(i int, st Stat)) {
	fd, err := open(dir, unix.O_PATH|unix.O_DIRECTORY)
	if err == nil {
		defer unix.Close(fd)
	}
	for i, name := range names {
		var st Stat
		if err == nil {
			st, _ = StatAt(fd, name)
		}
		visit(i, st)
	}
}

func (disk) ReadDir(path string) ([]string, error) {
	fd, err := openToRead(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, pathError("list", path, err)
	}
	defer unix.Close(fd)
	names, err := Names(fd)
	return names, pathError("list", path, err)
}

// Names returns the sorted names in an open directory.
func Names(dir int) (names []string, err error) {
	buffer := buffers.Get().(*[blockSize]byte)
	defer buffers.Put(buffer)
	for {
		n, err := unix.Getdents(dir, buffer[:])
		if err == unix.EINTR {
			continue
		}
		if n <= 0 {
			slices.Sort(names)
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

func (disk) Open(path string, flags int) (File, error) {
	if flags&(unix.O_ACCMODE|unix.O_CREAT) == unix.O_RDONLY {
		return openFile(openToRead, path, flags)
	}
	return openFile(open, path, flags)
}

func openFile(open opener, path string, flags int) (File, error) {
	if flags&unix.O_PATH == 0 {
		flags |= unix.O_NONBLOCK | unix.O_NOCTTY // a FIFO put in a file's place must not hang us
	}
	fd, err := open(path, flags)
	if err != nil {
		return nil, pathError("open", path, err)
	}
	return &file{fd, path, flags&unix.O_PATH != 0}, nil
}

func (disk) Make(path string, mode Mode, link string, device uint64) error {
	return inParent(open, "create", path, maker(mode, link, device))
}

// maker returns the function with which inParent carries out FS.Make.
func maker(mode Mode, link string, device uint64) func(dir int, name string) error {
	return func(dir int, name string) error {
		switch mode.Type() {
		case Dir:
			return unix.Mkdirat(dir, name, 0o700)
		case Link:
			return unix.Symlinkat(link, dir, name)
		}
		return unix.Mknodat(dir, name, uint32(mode.Type()|0o600), int(device))
	}
}

func (disk) Rename(from, to string, flags uint) error {
	fromDir, err := open(Parent(from), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return pathError("move", from, err)
	}
	defer unix.Close(fromDir)
	return inParent(open, "move "+from+" to", to, func(dir int, name string) error {
		return unix.Renameat2(fromDir, Base(from), dir, name, flags)
	})
}

func (disk) Remove(path string) error { return inParent(open, "remove", path, removeAt) }

func removeAt(dir int, name string) error {
	if err := unix.Unlinkat(dir, name, 0); err != unix.EISDIR {
		return err
	}
	return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
}

func (disk) Chmod(path string, mode Mode) error {
	fd, err := open(path, unix.O_PATH)
	if err == nil {
		err = unix.Chmod(FdPath(fd), uint32(mode.Perm()))
		unix.Close(fd)
	}
	return pathError("chmod", path, err)
}

func (disk) SyncAll(path string) error {
	fd, err := openToRead(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err == nil {
		err = unix.Syncfs(fd)
		unix.Close(fd)
	}
	return pathError("sync", path, err)
}

// Readlink returns the target of the symbolic link at path.
func Readlink(path string) (string, error) {
	fd, err := openToRead(path, unix.O_PATH)
	if err != nil {
		return "", pathError("readlink", path, err)
	}
	defer unix.Close(fd)
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(fd, "", target[:])
	return string(target[:max(n, 0)]), pathError("readlink", path, err)
}

// Link calls HardLink. Package rollback looks for this method on an FS.
func (disk) Link(from, to string) error { return HardLink(from, to) }

// HardLink makes the path to another name of the file at from.
func HardLink(from, to string) error {
	fd, err := openToRead(from, unix.O_PATH)
	if err != nil {
		return pathError("link", from, err)
	}
	defer unix.Close(fd)
	return inParent(open, "link", to, func(dir int, name string) error {
		return unix.Linkat(unix.AT_FDCWD, FdPath(fd), dir, name, unix.AT_SYMLINK_FOLLOW)
	})
}

// List returns a directory's entries with their metadata, sorted by name. An entry that vanishes during the call is
// left out. A directory that is missing has no entries, and is no error.
func List(path string) ([]Child, error) {
	dir, err := openToRead(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, pathError("list", path, err)
	}
	defer unix.Close(dir)
	names, err := Names(dir)
	if err != nil && !absent(err) {
		return nil, pathError("list", path, err)
	}
	children := make([]Child, 0, len(names))
	for _, name := range names {
		st, err := StatAt(dir, name)
		if err == unix.EACCES {
			st, err = Disk.Lstat(path + "/" + name)
		}
		if err != nil && !absent(err) {
			return nil, pathError("stat", path+"/"+name, err)
		}
		if st.Exists() {
			children = append(children, Child{name, st})
		}
	}
	return children, nil
}

// KeepsInodes reports whether a directory's filesystem gives it the same inode and birth time after every mount.
// Overlays, FUSE and network filesystems may not.
func KeepsInodes(dir string) bool {
	const zfs = 0x2fc12fc1
	var st unix.Statfs_t
	local := []uint32{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, zfs,
	}
	return unix.Statfs(dir, &st) == nil && slices.Contains(local, uint32(st.Type))
}

// IsFUSE reports whether a path is on a FUSE filesystem.
func IsFUSE(path string) bool {
	var st unix.Statfs_t
	return unix.Statfs(path, &st) == nil && st.Type == unix.FUSE_SUPER_MAGIC
}
