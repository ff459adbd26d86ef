//go:build linux

package watch

import (
	"cmp"
	"context"
	"encoding/binary"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/inuse"
	"golang.org/x/sys/unix"
)

// events are the inotify events and flags of each watch. In the background, a write is reported when its file is
// closed, so that a growing log does not count as a change all the time. IN_MODIFY is needed there all the same: it
// keeps the kernel from making one event of two saves, and it shows a truncate(2).
const events = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE |
	unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK

func (w *Watcher) setWatches(ctx context.Context) (err error) {
	w.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	w.inotify = os.NewFile(uintptr(w.fd), "inotify")
	return w.sweep(ctx)
}

func (w *Watcher) stopListening(why error) {
	w.reading.Lock()
	defer w.reading.Unlock()
	w.failure = why
	if w.inotify != nil {
		go w.inotify.Close() // closing takes the kernel milliseconds
		w.inotify = nil
	}
}

// listen reads events whenever there are some, until that fails or ctx ends.
func (w *Watcher) listen(ctx context.Context) error {
	inotify := w.inotify
	defer context.AfterFunc(ctx, func() { _ = inotify.SetReadDeadline(time.Now()) })()
	raw, err := inotify.SyscallConn()
	if err != nil {
		return err
	}
	err = raw.Read(func(uintptr) (done bool) {
		w.reading.Lock()
		defer w.reading.Unlock()
		w.readEvents(ctx)
		return w.failure != nil
	})
	w.reading.Lock()
	defer w.reading.Unlock()
	return cmp.Or(w.failure, err)
}

// readEvents empties the kernel's queue.
func (w *Watcher) readEvents(ctx context.Context) {
	var buffer [64 << 10]byte
	for w.failure == nil {
		asked := time.Now().UnixNano()
		n, err := unix.Read(w.fd, buffer[:])
		if err == unix.EAGAIN && w.noteTruncated() {
			continue
		}
		if err == unix.EAGAIN {
			w.Since = max(w.Since, asked-int64(fsx.LongestClockLag)) // nothing older is missing
			return
		}
		if err == nil {
			err = w.handleBatch(ctx, buffer[:n])
		}
		w.failure = cmp.Or(err, ctx.Err())
	}
	_ = w.inotify.SetReadDeadline(time.Now()) // listen may be waiting for the next event
}

// noteTruncated notes the written files that no close will follow, as after truncate(2). A close may be under way, so
// each such file first gets one more reading of the queue. noteTruncated reports whether that reading is due.
func (w *Watcher) noteTruncated() (readAgain bool) {
	for path, isFresh := range w.written {
		switch {
		case !isFresh:
			w.note(path, 1)
			delete(w.written, path)
		case isOpenForWriting(path):
			delete(w.written, path)
		default:
			w.written[path] = false
			readAgain = true
		}
	}
	return readAgain
}

func isOpenForWriting(path string) bool {
	file, err := fsx.Disk.Open(path, unix.O_RDONLY)
	if err != nil {
		return true // the file is gone, or is not ours to read
	}
	defer file.Close()
	return inuse.IsOpenForWriting(file)
}

// event is one inotify event.
type event struct {
	watch int32
	mask  uint32
	name  string // "" if the event is about the watched directory itself
}

// eventsIn returns the events that one read has returned.
func eventsIn(batch []byte) iter.Seq[event] {
	return func(yield func(event) bool) {
		for len(batch) >= unix.SizeofInotifyEvent {
			e := event{watch: int32(binary.NativeEndian.Uint32(batch)), mask: binary.NativeEndian.Uint32(batch[4:])}
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(batch[12:])
			e.name = strings.TrimRight(string(batch[unix.SizeofInotifyEvent:end]), "\x00")
			batch = batch[end:]
			if !yield(e) {
				return
			}
		}
	}
}

// handleBatch handles the events that one read has returned, and then enters the directories that have arrived.
func (w *Watcher) handleBatch(ctx context.Context, batch []byte) error {
	var toEnter []string
	for e := range eventsIn(batch) {
		watch, mask := e.watch, e.mask
		dir, isKnown := w.dirs[watch]
		path := strings.TrimSuffix(dir+"/"+e.name, "/")
		switch {
		case mask&unix.IN_Q_OVERFLOW != 0:
			w.mu.Lock()
			w.hasGaps = true
			w.mu.Unlock()
			if err := w.sweep(ctx); err != nil {
				return err
			}
		case mask&unix.IN_IGNORED != 0:
			delete(w.dirs, watch)
		case mask&unix.IN_MOVE_SELF != 0 && !w.onDemand: // a root that was moved has not lost its files
		case isKnown && w.handleChange(path, mask):
			toEnter = append(toEnter, path)
		}
	}
	slices.Sort(toEnter)
	for _, dir := range slices.Compact(toEnter) {
		if err := w.enter(ctx, dir, 0); err != nil { // everything in the directory is new at this path
			return err
		}
	}
	return nil
}

// handleChange notes one event at a path, and reports whether the path is a directory that must be entered.
func (w *Watcher) handleChange(path string, mask uint32) (mustEnter bool) {
	if mask == unix.IN_MODIFY && !w.onDemand {
		w.written[path] = true
		return false
	}
	delete(w.written, path)
	saves := 0
	if mask&(unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO) != 0 {
		saves = 1
	}
	if mask&(unix.IN_DELETE|unix.IN_MOVED_FROM) != 0 && !w.onDemand {
		w.lost[path] = true
	}
	w.note(path, saves)
	switch {
	case mask&unix.IN_ISDIR == 0:
		return false
	case mask&unix.IN_MOVED_FROM != 0:
		w.forget(path)
		return fsx.Probe(path).IsDir() // after RENAME_EXCHANGE, the other directory is here
	}
	// A change of mode can make a directory readable, and so possible to watch.
	return mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0 || w.onDemand && mask&unix.IN_ATTRIB != 0
}

// forget drops the watches of a tree that has been moved away.
func (w *Watcher) forget(top string) {
	for watch, dir := range w.dirs {
		if fsx.Within(dir, top) {
			_, _ = unix.InotifyRmWatch(w.fd, uint32(watch)) // it may be gone already
			delete(w.dirs, watch)
		}
	}
}

// sweep notes everything that has changed since the last sweep or reading, and watches the directories if it can.
func (w *Watcher) sweep(ctx context.Context) error {
	began := time.Now().UnixNano()
	for _, root := range w.Roots {
		if w.onDemand || fsx.Probe(root).Ctime >= w.Since {
			w.note(root, 0)
		}
		if err := w.enter(ctx, root, w.Since); err != nil {
			return err
		}
	}
	w.Since = max(w.Since, began-int64(fsx.LongestClockLag))
	return nil
}

// enter watches the tree at dir, and notes the paths in it that have changed since an instant.
func (w *Watcher) enter(ctx context.Context, dir string, since int64) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if w.Skip(dir) {
		w.skipped[dir] = true
		return nil
	}
	if w.failure == nil {
		watch, err := unix.InotifyAddWatch(w.fd, dir, events)
		if err == unix.ENOSPC || err == unix.ENOMEM || len(w.dirs) >= w.mostWatches {
			return cmp.Or(err, error(unix.ENOSPC))
		}
		if err == nil { // or else the directory is gone, or is not ours to read
			w.dirs[int32(watch)] = dir
			w.noteWatched(dir, since)
		}
	}
	if w.onDemand {
		return w.enterSubdirectories(ctx, dir)
	}
	children, _ := fsx.List(dir) // a directory that can't be listed has nothing to report
	for _, child := range children {
		path := dir + "/" + child.Name
		if child.Ctime >= since {
			w.note(path, Many)
		}
		if !child.IsDir() {
			continue
		}
		// A directory that was moved here has a ctime after its mtime, and files that look old.
		within := since
		if child.Ctime >= since && child.Ctime != child.Mtime {
			within = 0
		}
		if err := w.enter(ctx, path, within); err != nil {
			return err
		}
	}
	return nil
}

// enterSubdirectories is the rest of enter for a Watcher on demand, which needs no stat of each file.
func (w *Watcher) enterSubdirectories(ctx context.Context, dir string) (err error) {
	entries, _ := os.ReadDir(dir) // a directory that can't be listed has nothing to watch
	for _, entry := range entries {
		if entry.IsDir() && err == nil {
			err = w.enter(ctx, dir+"/"+entry.Name(), 0)
		}
	}
	return err
}

// isRemote reports whether dir is on a filesystem that can change without this kernel's knowledge.
func isRemote(dir string) bool {
	var fs unix.Statfs_t
	_ = unix.Statfs(dir, &fs) // if dir is gone, there is nothing to watch
	remote := []uint32{
		unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC,
		unix.CEPH_SUPER_MAGIC, unix.AFS_FS_MAGIC,
	}
	return slices.Contains(remote, uint32(fs.Type))
}

// noteWatched records what may have happened, since an instant, to a directory that has just got its watch.
func (w *Watcher) noteWatched(dir string, since int64) {
	if w.onDemand {
		return
	}
	st := fsx.Probe(dir)
	w.heard[dir] = st.Mtime < since
	// It may have been moved here, in place of another.
	if st.Ctime >= since && !w.heard[fsx.Parent(dir)] && !slices.Contains(w.Roots, dir) {
		w.lost[dir] = true
	}
}
