//go:build linux

// Package watch tells which paths of some directory trees have changed.
//
// It puts an inotify watch on every directory. What that can't tell, it finds by walking the
// trees for newer ctimes: what happened before the watches were there, what an overflow of the
// kernel's queue has lost, and everything once the kernel's watches have run out. A deletion
// then shows only as a change of its directory.
package watch

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/inuse"
)

// Options say what to watch.
type Options struct {
	Roots []string
	Since int64 // changes from this instant on count
	// Skip tells the directories that are not entered.
	Skip func(dir string) bool
	// Polling is called if there are no watches to be had, with the reason.
	Polling func(why error)
}

// Watcher collects changes until its context ends.
type Watcher struct {
	Options
	// Stirred has a value whenever there may be something to take.
	Stirred chan struct{}

	begun   chan struct{} // closed after the first walk, until which only Run uses these
	looking sync.Mutex    // held while walking or reading events; it guards Since too
	inotify *os.File      // nil if there is none
	fd      int
	dirs    map[int32]string // by watch
	written map[string]bool  // the files with a write and no close yet; false once no writer was found
	skipped map[string]bool  // the directories that Skip has kept out
	failure error            // why it can't go on listening; from then on it only walks

	mu      sync.Mutex
	changed map[string]bool
	saves   map[string]int // see Saves
	hasGaps bool           // some saves may not have been counted
}

// New returns a Watcher that has yet to be Run.
func New(o Options) *Watcher {
	return &Watcher{
		Options: o,
		Stirred: make(chan struct{}, 1),
		begun:   make(chan struct{}),
		dirs:    map[int32]string{},
		skipped: map[string]bool{},
		written: map[string]bool{},
		changed: map[string]bool{},
		saves:   map[string]int{},
	}
}

// Take returns the paths that have changed since the last call, sorted.
func (w *Watcher) Take() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	paths := slices.SortedFunc(maps.Keys(w.changed), fsx.Compare)
	clear(w.changed)
	return paths
}

// Many is a number of saves that is not known.
const Many = 1 << 20

// Saves returns how often a file has been given new content since the instant Options.Since. Run must have been called.
func (w *Watcher) Saves(ctx context.Context, path string) int {
	<-w.begun
	w.looking.Lock()
	if w.failure == nil {
		w.readEvents(ctx)
	}
	isListening := w.failure == nil
	w.looking.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !isListening || w.hasGaps {
		return Many
	}
	return w.saves[path]
}

// SweepSkipped notes what has changed since an instant in the directories that have no watches, where enter agrees.
func (w *Watcher) SweepSkipped(since int64, enter func(dir string) bool) {
	<-w.begun
	w.looking.Lock()
	skipped := slices.Collect(maps.Keys(w.skipped))
	w.looking.Unlock()
	_ = fsx.Parallel(len(skipped), func(i int) error {
		if !enter(skipped[i]) {
			return nil
		}
		if fsx.Probe(skipped[i]).Ctime >= since {
			w.note(skipped[i], 0)
		}
		_ = fsx.Walk(skipped[i], func(path string, st fsx.Stat) bool { // what can't be listed can't be passed on
			if st.Ctime >= since {
				w.note(path, 0)
			}
			return true
		})
		return nil
	})
}

func (w *Watcher) note(path string, saves int) {
	w.mu.Lock()
	w.changed[path] = true
	if saves > 0 {
		w.saves[path] += saves
	}
	w.mu.Unlock()
	select {
	case w.Stirred <- struct{}{}:
	default:
	}
}

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	err := w.setWatches(ctx)
	w.failure = err
	close(w.begun)
	if err == nil {
		err = w.listen(ctx)
	}
	w.stopListening(err)
	if ctx.Err() == nil {
		w.Polling(err)
		w.poll(ctx)
	}
}

// Flush returns once Take has all that changed before the call, or ctx has ended. Run must have been called.
func (w *Watcher) Flush(ctx context.Context) {
	<-w.begun
	w.looking.Lock()
	defer w.looking.Unlock()
	if w.failure == nil {
		w.readEvents(ctx)
	}
	if w.failure != nil {
		_ = w.sweep(ctx) // without watches, only the end of ctx stops one
	}
}

// A write is noticed when its file is closed, so that a log which grows is no change all the time.
// The writes themselves keep the kernel from making one event of two saves, and show a truncate(2).
const events = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE |
	unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK

func (w *Watcher) setWatches(ctx context.Context) (err error) {
	w.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	w.inotify = os.NewFile(uintptr(w.fd), "inotify")
	return w.sweep(ctx)
}

func (w *Watcher) stopListening(why error) {
	w.looking.Lock()
	defer w.looking.Unlock()
	w.failure = why
	if w.inotify != nil {
		go w.inotify.Close() // the kernel takes milliseconds over that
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
		w.looking.Lock()
		defer w.looking.Unlock()
		w.readEvents(ctx)
		return w.failure != nil
	})
	w.looking.Lock()
	defer w.looking.Unlock()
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
			err = w.handle(ctx, buffer[:n])
		}
		w.failure = cmp.Or(err, ctx.Err())
	}
	_ = w.inotify.SetReadDeadline(time.Now()) // listen may be waiting for the next event
}

// noteTruncated notes the written files that no close will follow, as after truncate(2). It first gives each close
// that is under way one more reading of the queue, and reports whether there must be one.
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
		return true // it is gone, or not ours to read
	}
	defer file.Close()
	return inuse.IsOpenForWriting(file)
}

// event is one of inotify's.
type event struct {
	watch int32
	mask  uint32
	name  string
}

func parseEvents(batch []byte) (events []event) {
	for len(batch) >= unix.SizeofInotifyEvent {
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(batch[12:])
		events = append(events, event{
			watch: int32(binary.NativeEndian.Uint32(batch)),
			mask:  binary.NativeEndian.Uint32(batch[4:]),
			name:  strings.TrimRight(string(batch[unix.SizeofInotifyEvent:end]), "\x00"),
		})
		batch = batch[end:]
	}
	return events
}

func (w *Watcher) handle(ctx context.Context, batch []byte) error {
	for _, e := range parseEvents(batch) {
		if err := w.handleOne(ctx, e.watch, e.mask, e.name); err != nil {
			return err
		}
	}
	return nil
}

func (w *Watcher) handleOne(ctx context.Context, watch int32, mask uint32, name string) error {
	if mask&unix.IN_Q_OVERFLOW != 0 {
		w.mu.Lock()
		w.hasGaps = true
		w.mu.Unlock()
		return w.sweep(ctx)
	}
	dir, known := w.dirs[watch]
	if mask&unix.IN_IGNORED != 0 {
		delete(w.dirs, watch)
		return nil
	}
	if !known {
		return nil
	}
	path := strings.TrimSuffix(dir+"/"+name, "/")
	if mask == unix.IN_MODIFY {
		w.written[path] = true
		return nil
	}
	delete(w.written, path)
	saves := 0
	if mask&(unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO) != 0 {
		saves = 1
	}
	w.note(path, saves)
	switch {
	case mask&unix.IN_ISDIR == 0:
	case mask&unix.IN_MOVED_FROM != 0:
		w.forget(path)
	case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		return w.enter(ctx, path, 0) // all in it is new there
	}
	return nil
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

// sweep notes all that has changed since the last time, and watches what it can.
func (w *Watcher) sweep(ctx context.Context) error {
	began := time.Now().UnixNano()
	for _, root := range w.Roots {
		if fsx.Probe(root).Ctime >= w.Since {
			w.note(root, 0)
		}
		if err := w.enter(ctx, root, w.Since); err != nil {
			return err
		}
	}
	w.Since = max(w.Since, began-int64(fsx.LongestClockLag))
	return nil
}

// enter watches a tree, and notes what in it has changed since a time.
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
		if err == unix.ENOSPC || err == unix.ENOMEM {
			return err
		}
		if err == nil { // or else it is gone, or not ours to read
			w.dirs[int32(watch)] = dir
		}
	}
	children, _ := fsx.List(dir) // likewise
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

// poll sweeps within 2% of a core.
func (w *Watcher) poll(ctx context.Context) {
	for {
		began := time.Now()
		w.Flush(ctx)
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(500*time.Millisecond, 50*time.Since(began))):
		}
	}
}
