//go:build linux

// Package treewatch tells which paths of some directory trees have changed.
//
// It puts an inotify watch on every directory. What that can't tell, it finds by walking the
// trees for newer ctimes: what happened before the watches were there, what an overflow of the
// kernel's queue has lost, and everything once the kernel's watches have run out. A deletion
// then shows only as a change of its directory.
package treewatch

import (
	"context"
	"encoding/binary"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/fsx"
	"golang.org/x/sys/unix"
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

	inotify *os.File // nil once it is polling
	fd      int
	dirs    map[int32]string // by watch

	mu      sync.Mutex
	changed map[string]bool
}

// New returns a Watcher that has yet to be Run.
func New(o Options) *Watcher {
	return &Watcher{Options: o, Stirred: make(chan struct{}, 1), dirs: map[int32]string{}, changed: map[string]bool{}}
}

// Take returns the paths that have changed since the last call, sorted.
func (w *Watcher) Take() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	paths := slices.SortedFunc(maps.Keys(w.changed), fsx.Compare)
	clear(w.changed)
	return paths
}

func (w *Watcher) note(path string) {
	w.mu.Lock()
	w.changed[path] = true
	w.mu.Unlock()
	select {
	case w.Stirred <- struct{}{}:
	default:
	}
}

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	err := w.listen(ctx)
	if ctx.Err() == nil {
		w.Polling(err)
		w.poll(ctx)
	}
}

// A write is noticed when its file is closed, so that a log which grows is no change all the time.
const events = unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE |
	unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK

func (w *Watcher) listen(ctx context.Context) (err error) {
	w.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	inotify := os.NewFile(uintptr(w.fd), "inotify")
	w.inotify = inotify
	defer func() {
		w.inotify = nil
		go inotify.Close() // the kernel takes milliseconds over that
	}()
	defer context.AfterFunc(ctx, func() { _ = inotify.SetReadDeadline(time.Now()) })()
	err = w.sweep(ctx)
	for buffer := make([]byte, 64<<10); err == nil; {
		asked := time.Now().UnixNano()
		var n int
		n, err = inotify.Read(buffer)
		if err == nil {
			err = w.handle(ctx, buffer[:n])
		}
		if err == nil && n < len(buffer)/2 {
			// The queue was emptied, so nothing older is missing.
			w.Since = max(w.Since, asked-int64(fsx.LongestClockLag))
		}
	}
	return err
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
	w.note(path)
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
			w.note(root)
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
	if ctx.Err() != nil || w.Skip(dir) {
		return ctx.Err()
	}
	if w.inotify != nil {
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
			w.note(path)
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
		_ = w.sweep(ctx) // without watches, only the end of ctx stops one
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(500*time.Millisecond, 50*time.Since(began))):
		}
	}
}
