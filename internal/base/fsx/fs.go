package fsx

import (
	"io"
	"io/fs"
	"maps"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// FS is the part of a file system that the journal and transactions need.
type FS interface {
	// Lstat describes an entry. It returns the zero Stat if nothing is at path, or if a parent is not a directory.
	Lstat(path string) (Stat, error)
	// ReadDir returns the sorted names in a directory.
	ReadDir(path string) ([]string, error)
	// Open opens an entry with the flags of open(2), or with PathOnly. A new file gets mode 0600.
	Open(path string, flags int) (File, error)
	// Make creates a directory, a symbolic link to link, or a special file. Only the owner gets permissions.
	Make(path string, mode Mode, link string, device uint64) error
	// Rename moves an entry. flags is NoReplace, Exchange or 0.
	Rename(from, to string, flags uint) error
	// Remove deletes a file or an empty directory.
	Remove(path string) error
	// Chmod sets an entry's permissions.
	Chmod(path string, mode Mode) error
	// SyncAll makes everything on path's filesystem durable.
	SyncAll(path string) error
}

// File is an open file or directory. If it was opened with PathOnly, it can be any type of entry.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// NextData returns the first offset, from offset on, that is not in a hole. It returns -1 if there is none.
	NextData(offset int64) int64
	Truncate(size int64) error
	Stat() (Stat, error)
	// Xattrs returns the extended attributes that can be read.
	Xattrs() map[string][]byte
	SetAttrs(Attrs) error
	Sync() error
}

// Attrs is the metadata that File.SetAttrs gives a file.
type Attrs struct {
	Mode     Mode
	UID, GID int   // -1 leaves the owner or the group unchanged
	Mtime    int64 // 0 leaves the time unchanged
	Xattrs   map[string][]byte
}

// Mode is an entry's type and permissions, as in st_mode. The zero Mode means that there is no entry.
type Mode uint32

// These are the types of entry that Mode.Type most often returns.
const (
	Regular Mode = unix.S_IFREG
	Dir     Mode = unix.S_IFDIR
	Link    Mode = unix.S_IFLNK
)

// Exists reports whether there is an entry.
func (m Mode) Exists() bool { return m != 0 }

// Type returns the mode without its permissions, for comparing with Regular, Dir or Link.
func (m Mode) Type() Mode { return m & unix.S_IFMT }

// Perm returns the permissions, with the setuid, setgid and sticky bits.
func (m Mode) Perm() Mode { return m & 0o7777 }

// IsDir reports whether the entry is a directory.
func (m Mode) IsDir() bool { return m.Type() == Dir }

// IsRegular reports whether the entry is a regular file.
func (m Mode) IsRegular() bool { return m.Type() == Regular }

// IsLink reports whether the entry is a symbolic link.
func (m Mode) IsLink() bool { return m.Type() == Link }

// Stat describes one entry. Times are nanoseconds since 1970. The zero Stat means that there is no entry.
type Stat struct {
	Mode
	UID, GID, Links     uint32 // Links is the number of hard links
	Ino, Device         uint64 // Device is the device that a device node stands for
	Size, Used          int64  // Used is the space taken on the disk, in bytes
	Mtime, Ctime, Btime int64
	Volume              Volume
}

// LongestClockLag is how far the clock that stamps files can be behind the real time: two ticks of a kernel with the
// slowest timer.
const LongestClockLag = 20 * time.Millisecond

// Volume identifies a mounted file system. rename(2) can move an entry between two directories of the same Volume.
type Volume struct{ Mount, Device uint64 }

// IsWhiteout reports whether the entry is a whiteout, which is how overlayfs marks a deletion.
func (s Stat) IsWhiteout() bool { return s.Type() == unix.S_IFCHR && s.Device == 0 }

// Portable deletes from xattrs all but the attributes that travel with a file's content, which are user attributes and
// ACLs, and returns the same map. Overlayfs's marks, file capabilities and security labels are deleted.
func Portable(xattrs map[string][]byte) map[string][]byte {
	for name := range xattrs {
		own := strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay.")
		if !own && !strings.HasPrefix(name, "system.posix_acl_") {
			delete(xattrs, name)
		}
	}
	return xattrs
}

// Capability is the name of the extended attribute that gives a program privileges.
const Capability = "security.capability"

// UserAttrs returns a file's extended attributes in the "user." namespace, without those of overlayfs.
func UserAttrs(file File) map[string][]byte {
	xattrs := Portable(file.Xattrs())
	maps.DeleteFunc(xattrs, func(name string, _ []byte) bool { return !strings.HasPrefix(name, "user.") })
	return xattrs
}

// OpenEntry opens an entry that has the given mode. A regular file or a directory is opened for reading, and any other
// entry for its metadata only.
func OpenEntry(fs FS, path string, mode Mode) (File, error) {
	if mode.IsRegular() || mode.IsDir() {
		return fs.Open(path, unix.O_RDONLY)
	}
	return fs.Open(path, PathOnly)
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func absent(err error) bool { return err == unix.ENOENT || err == unix.ENOTDIR || err == unix.ELOOP }
