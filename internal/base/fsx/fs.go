package fsx

import (
	"io"
	"io/fs"
	"maps"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// FS is a filesystem, as far as the journal and transactions need one.
type FS interface {
	// Lstat returns the zero Stat if nothing is at path, or if a parent is not a directory.
	Lstat(path string) (Stat, error)
	ReadDir(path string) ([]string, error)
	// Open takes open(2) flags, and PathOnly. New files get mode 0600.
	Open(path string, flags int) (File, error)
	// Make creates anything but a regular file, with the owner's permissions only.
	Make(path string, mode Mode, link string, device uint64) error
	// Rename takes NoReplace, Exchange or 0.
	Rename(from, to string, flags uint) error
	// Remove deletes a file or an empty directory.
	Remove(path string) error
	Chmod(path string, mode Mode) error
	// SyncAll makes everything on path's filesystem durable.
	SyncAll(path string) error
}

// File is an open file or directory, or with PathOnly any other kind of entry.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// NextData returns the first offset from offset on that is not in a hole, or -1.
	NextData(offset int64) int64
	Truncate(size int64) error
	Stat() (Stat, error)
	Xattrs() map[string][]byte
	SetAttrs(Attrs) error
	Sync() error
}

// Attrs is the metadata to give a file.
type Attrs struct {
	Mode     Mode
	UID, GID int   // -1 leaves it
	Mtime    int64 // 0 leaves it
	Xattrs   map[string][]byte
}

// Mode is st_mode: type and permissions. Zero means that nothing is there.
type Mode uint32

const (
	Regular Mode = unix.S_IFREG
	Dir     Mode = unix.S_IFDIR
	Link    Mode = unix.S_IFLNK
)

func (m Mode) Exists() bool    { return m != 0 }
func (m Mode) Type() Mode      { return m & unix.S_IFMT }
func (m Mode) Perm() Mode      { return m & 0o7777 }
func (m Mode) IsDir() bool     { return m.Type() == Dir }
func (m Mode) IsRegular() bool { return m.Type() == Regular }
func (m Mode) IsLink() bool    { return m.Type() == Link }

// Stat describes one entry. Times are nanoseconds since 1970.
type Stat struct {
	Mode
	UID, GID, Links     uint32 // Links is how many names it has
	Ino, Device         uint64 // Device is what a device node stands for
	Size, Used          int64  // Used is the space taken
	Mtime, Ctime, Btime int64
	Volume              Volume
}

// LongestClockLag is how far the clock that stamps files can be behind: two ticks of the slowest scheduler.
const LongestClockLag = 20 * time.Millisecond

// Volume is equal for two directories that rename(2) can move entries between.
type Volume struct{ Mount, Device uint64 }

// IsWhiteout reports whether this is overlayfs's mark for a deleted entry.
func (s Stat) IsWhiteout() bool { return s.Type() == unix.S_IFCHR && s.Device == 0 }

// Portable keeps the attributes that travel with content: the user's own and
// ACLs. Overlay marks, file capabilities and security labels stay behind.
func Portable(xattrs map[string][]byte) map[string][]byte {
	for name := range xattrs {
		own := strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay.")
		if !own && !strings.HasPrefix(name, "system.posix_acl_") {
			delete(xattrs, name)
		}
	}
	return xattrs
}

// Capability is the attribute that gives a program privileges.
const Capability = "security.capability"

// UserAttrs returns those of a file's attributes that are the user's own.
func UserAttrs(file File) map[string][]byte {
	xattrs := Portable(file.Xattrs())
	maps.DeleteFunc(xattrs, func(name string, _ []byte) bool { return !strings.HasPrefix(name, "user.") })
	return xattrs
}

// OpenEntry opens an entry of any type for its metadata, and its content if it has any.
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
