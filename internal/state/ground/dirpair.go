//go:build unix

package ground

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/inuse"
)

// dirPair is a real directory and the directory that is to hold its copies, both open. Most of the cost of linking or
// copying a small file by its path is looking up the two paths again and again, which a dirPair saves.
type dirPair struct {
	from, to int // -1 if the directory can't be opened, so that every method fails
	files    []fsx.File
}

func openPair(from, to string) *dirPair {
	p := &dirPair{}
	p.from = p.open(from)
	p.to = p.open(to)
	return p
}

func (p *dirPair) open(path string) int {
	dir, err := fsx.Disk.Open(path, fsx.PathOnly|unix.O_DIRECTORY)
	if err != nil {
		return -1
	}
	p.files = append(p.files, dir)
	return fsx.Descriptor(dir)
}

func (p *dirPair) close() {
	for _, dir := range p.files {
		dir.Close()
	}
}

func (p *dirPair) link(name string) error { return unix.Linkat(p.from, name, p.to, name, 0) }

// copyPlain copies a small regular file that has no extended attributes, no writer and no recent write. listed is the
// file's metadata. If the file is of another sort or has changed, copyPlain leaves nothing and returns false.
func (p *dirPair) copyPlain(name string, listed stamp, buffer []byte) bool {
	isAtRest := time.Since(time.Unix(0, listed.ctime)) > longestPause
	if !listed.mode.IsRegular() || listed.size >= int64(len(buffer)) || !isAtRest {
		return false
	}
	source, err := unix.Openat(p.from, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(source)
	if inuse.IsOpenForWriting(fsx.Borrow(source)) {
		return false // see showsNextWrite
	}
	size, readErr := unix.Pread(source, buffer, 0)
	hasAttributes := len(fsx.Portable(fsx.Borrow(source).Xattrs())) > 0
	st, err := fsx.StatAt(source, "")
	if cmp.Or(readErr, err) != nil || hasAttributes || stampOf(st) != listed || int64(size) != listed.size {
		return false
	}
	if p.write(name, buffer[:size], st) != nil {
		_ = unix.Unlinkat(p.to, name, 0) // it may never have been made
		return false
	}
	return true
}

// write makes a file with the mode and the time in like. If root makes the file, it gets the owner too.
func (p *dirPair) write(name string, content []byte, like fsx.Stat) error {
	file, err := unix.Openat(p.to, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	if size, err := unix.Write(file, content); size != len(content) {
		return cmp.Or[error](err, unix.ENOSPC)
	}
	attrs := fsx.Attrs{Mode: like.Mode, UID: -1, GID: -1}
	if unix.Geteuid() == 0 {
		attrs.UID, attrs.GID = int(like.UID), int(like.GID)
	}
	mtime := unix.NsecToTimespec(like.Mtime)
	timeErr := unix.UtimesNanoAt(p.to, name, []unix.Timespec{mtime, mtime}, unix.AT_SYMLINK_NOFOLLOW)
	return cmp.Or(timeErr, fsx.Borrow(file).SetAttrs(attrs))
}
