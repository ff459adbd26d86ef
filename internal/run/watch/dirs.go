//go:build linux

package watch

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

// Changes is a set of paths that may have changed. A value of true means that everything beneath the path may have
// changed too.
type Changes map[string]bool

// Add notes a path, and with isDeep everything beneath it.
func (c Changes) Add(path string, isDeep bool) { c[path] = c[path] || isDeep }

// Dirs watches single directories, which the caller adds as it comes to depend on them. Unlike a Watcher it walks
// nothing, so its cost follows what has been looked at, and not the size of the project. It is not safe for
// concurrent use.
type Dirs struct {
	inotify *os.File
	fd      int
	most    int // the number of watches that Dirs may take

	paths   map[int32][]string // every path under which each watch's directory has been added
	buffer  []byte
	emptied chan struct{} // has a value once Collect has emptied the kernel's queue; closed by Close
}

// OpenDirs returns a Dirs that calls wake, from another goroutine, whenever Collect has something to report.
func OpenDirs(wake func()) (*Dirs, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	d := &Dirs{
		inotify: os.NewFile(uintptr(fd), "inotify"),
		fd:      fd,
		most:    usersWatches() / 4,
		paths:   map[int32][]string{},
		buffer:  make([]byte, 64<<10),
		emptied: make(chan struct{}, 1),
	}
	raw, err := d.inotify.SyscallConn()
	if err != nil {
		d.Close()
		return nil, err
	}
	go func() {
		// The events stay in the kernel's queue until Collect, so that a stream of writes to one file is one event.
		for raw.Read(hasEvents) == nil {
			wake()
			<-d.emptied
		}
	}()
	return d, nil
}

func hasEvents(fd uintptr) bool {
	size, err := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
	return err == nil && size > 0
}

// Add watches an open directory, whose changes are reported under path. It returns false if they can't be: the watches
// have run out, the directory is unreadable, or another machine can change it.
func (d *Dirs) Add(path string, dir fsx.File) bool {
	const mask = events&^unix.IN_DONT_FOLLOW | unix.IN_DELETE_SELF
	location := fsx.FdPath(fsx.Descriptor(dir))
	if len(d.paths) >= d.most || isRemote(location) {
		return false
	}
	added, err := unix.InotifyAddWatch(d.fd, location, mask)
	if watch := int32(added); err == nil && !slices.Contains(d.paths[watch], path) {
		d.paths[watch] = append(d.paths[watch], path)
	}
	return err == nil
}

// Collect adds to changes every change that was made before the call. It returns false if some were lost.
func (d *Dirs) Collect(changes Changes) (isComplete bool) {
	isComplete = true
	for {
		n, err := unix.Read(d.fd, d.buffer)
		if err != nil {
			select {
			case d.emptied <- struct{}{}:
			default:
			}
			return isComplete && err == unix.EAGAIN
		}
		for e := range eventsIn(d.buffer[:n]) {
			isComplete = isComplete && e.mask&unix.IN_Q_OVERFLOW == 0
			d.note(e, changes)
		}
	}
}

func (d *Dirs) note(e event, changes Changes) {
	const ofSelf = unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_UNMOUNT | unix.IN_IGNORED
	const ofName = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	for _, dir := range d.paths[e.watch] {
		changes.Add(strings.TrimSuffix(dir+"/"+e.name, "/"), e.mask&(ofSelf|ofName) != 0)
	}
	if e.mask&unix.IN_IGNORED != 0 {
		delete(d.paths, e.watch)
	}
}

// Close gives back the watches. d may be nil.
func (d *Dirs) Close() {
	if d == nil {
		return
	}
	go func() {
		d.inotify.Close() // closing takes the kernel milliseconds
		close(d.emptied)
	}()
}
