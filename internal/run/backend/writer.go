package backend

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/inuse"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

// writer changes the files of a view as a program in the sandbox would, so that the task's file watchers wake.
type writer struct {
	active    *Active
	roots     *fsx.Roots
	dropsWork bool                // see Update
	modes     map[string]fsx.Mode // the modes to give directories once everything in them is written
	inPlace   []string            // the files that the task has open for writing
	written   []string            // every path that has been changed, in order
}

// write makes path hold v. With wake, it writes even if path already holds v.
func (w *writer) write(path string, v overlay.Version, wake bool) error {
	seen, err := w.roots.Lstat(path)
	if err != nil {
		return err
	}
	if seen.Type() == unix.S_IFSOCK && !v.Mode.Exists() {
		return nil // a socket is no part of any layer, and its server needs it
	}
	if !wake && w.holds(path, seen, v) {
		return nil
	}
	if seen.Exists() && seen.Type() != v.Mode.Type() && !w.dropsWork {
		if open := w.active.openWithin(path); len(open) > 0 {
			return fmt.Errorf("deleting %s waits until the task has closed it", text.Path(open[0]))
		}
	}
	w.written = append(w.written, path)
	noted := write{Path: text.Raw(path), Type: v.Mode.Type(), Hash: v.Hash, Link: text.Raw(v.Link)}
	if err := w.active.noteWrite(noted); err != nil {
		return err
	}
	if seen.IsDir() && v.Mode.IsDir() {
		w.modes[path] = v.Mode
		return nil
	}
	if isDir, err := w.openUp(fsx.Parent(path)); !isDir || err != nil {
		return err
	}
	switch {
	case !v.Mode.Exists() && !seen.Exists():
		// The real file has vanished from the overlay with no event. Making and removing one wakes the watchers.
		return errors.Join(w.roots.Make(path, unix.S_IFIFO, "", 0), w.roots.Remove(path))
	case seen.IsRegular() && v.Mode.IsRegular():
		return w.replace(path, v)
	}
	if err := w.remove(path); err != nil || !v.Mode.Exists() {
		return err
	}
	return w.create(path, v)
}

func (w *writer) remove(path string) error {
	err := fsx.RemoveAll(w.roots, path)
	if st, _ := w.roots.Lstat(path); err == nil && st.IsDir() {
		return staleError(path)
	}
	return err
}

// staleError is the error for a directory that the task is using, after the real directory has gone: a process is in
// the directory, has something in it open or, under gVisor, watches it. An overlay can neither list nor remove such a
// directory until that use ends.
type staleError string

func (dir staleError) Error() string {
	return "the task is still using or watching " + text.Path(string(dir)) + ", which you have moved or deleted"
}

// renewListings makes each directory list those of paths that it has, and no others of them. An overlay keeps the
// listing of an open directory until an entry is made or removed through the overlay, so it misses a real file that
// merely shows through. gVisor keeps a directory open for as long as a process is in it or watches it.
func (w *writer) renewListings(paths []string) (failure error) {
	inDirs := map[string][]string{}
	for _, path := range paths {
		inDirs[fsx.Parent(path)] = append(inDirs[fsx.Parent(path)], path)
	}
	for dir, inDir := range inDirs {
		names, err := w.roots.ReadDir(dir)
		isMislisted := func(path string) bool {
			st, err := w.roots.Lstat(path)
			_, isListed := slices.BinarySearch(names, fsx.Base(path))
			return err == nil && isListed != st.Exists()
		}
		if err == nil && slices.ContainsFunc(inDir, isMislisted) {
			failure = errors.Join(failure, w.renewListing(dir))
		}
	}
	return failure
}

func (w *writer) renewListing(dir string) error {
	temporary, err := w.temporaryIn(dir)
	if err != nil {
		return err
	}
	w.written = append(w.written, dir)
	if _, err := w.openUp(dir); err != nil {
		return err
	}
	return errors.Join(w.roots.Make(temporary, unix.S_IFIFO, "", 0), w.roots.Remove(temporary))
}

// temporaryIn returns a path for a file of ws's own, which is noted so that it never counts as the task's.
func (w *writer) temporaryIn(dir string) (string, error) {
	path := dir + "/.ws-" + overlay.NewID() + "~"
	return path, w.active.noteWrite(write{Path: text.Raw(path), IsTemporary: true})
}

func (w *writer) holds(path string, seen fsx.Stat, v overlay.Version) bool {
	switch {
	case seen.IsLink() && v.Mode.IsLink():
		target, _ := w.roots.Readlink(path) // if it can't be read, it is written again
		return target == v.Link
	case seen.Mode != v.Mode:
		return false
	case !seen.IsRegular():
		return true
	case seen.Size != v.Size:
		return false
	}
	file, err := w.roots.Open(path, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	hash, err := fsx.Stream(nil, file, seen.Size)
	return err == nil && hash == v.Hash
}

// openUp makes dir writable until setModes is called, and reports whether dir is a directory.
func (w *writer) openUp(dir string) (isDir bool, _ error) {
	st, err := w.roots.Lstat(dir)
	if err != nil || !st.IsDir() || st.Mode&0o700 == 0o700 {
		return st.IsDir(), err
	}
	if _, planned := w.modes[dir]; !planned {
		w.modes[dir] = st.Mode
	}
	return true, w.roots.Chmod(dir, st.Mode|0o700)
}

func (w *writer) setModes() (err error) {
	for _, dir := range slices.Backward(slices.SortedFunc(maps.Keys(w.modes), fsx.Compare)) {
		if st, _ := w.roots.Lstat(dir); st.IsDir() {
			err = errors.Join(err, w.roots.Chmod(dir, w.modes[dir]))
		}
	}
	return err
}

func (w *writer) create(path string, v overlay.Version) error {
	if v.Mode.IsRegular() {
		return w.replace(path, v)
	}
	if err := w.roots.Make(path, v.Mode, v.Link, 0); err != nil {
		return err
	}
	if v.Mode.IsDir() {
		w.modes[path] = v.Mode
		return nil
	}
	return w.roots.Chmod(path, v.Mode)
}

// replace writes a file as an editor would: under another name, and then by a rename. But if the task has the old file
// open for writing, the task's next writes would be lost, so the old file is overwritten instead. So is a file that
// the task watches under gVisor, where nothing could tell the watcher that its file has been replaced.
func (w *writer) replace(path string, v overlay.Version) error {
	switch w.useOf(path) {
	case written:
		if err := w.moveWriters(path, v.Size); err != nil {
			return fmt.Errorf("%s waits until the task has closed it: %w", text.Path(path), err)
		}
		fallthrough
	case appended:
		w.inPlace = append(w.inPlace, path)
		fallthrough
	case watched:
		return w.overwrite(path, v)
	}
	temporary, err := w.temporaryIn(fsx.Parent(path))
	if err != nil {
		return err
	}
	err = w.fill(temporary, unix.O_CREAT|unix.O_EXCL, v)
	if err == nil {
		err = w.roots.Rename(temporary, path, 0)
	}
	if err != nil {
		_ = w.roots.Remove(temporary) // it may never have been made
	}
	return err
}

// moveWriters prepares for a file's new size. A program that was writing at the file's end goes on at the new end. At
// its old offset it would leave a gap of NUL bytes, or write over the new content.
func (w *writer) moveWriters(path string, size int64) error {
	file, err := w.roots.Open(path, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	st, err := file.Stat()
	switch {
	case err != nil, st.Size == size:
		return err
	case w.active.run.Runtime == policy.GVisor:
		return errors.New("gVisor keeps its offset")
	}
	return inuse.MoveEnd(file, st.Size, size)
}

func (w *writer) overwrite(path string, v overlay.Version) error {
	if err := w.roots.Chmod(path, 0o600); err != nil {
		return err
	}
	return w.fill(path, 0, v)
}

// useOf says what the task is doing with a file, as far as that matters to replace.
func (w *writer) useOf(path string) use {
	file, err := w.roots.Open(path, unix.O_RDONLY)
	if err != nil {
		return unused
	}
	defer file.Close()
	st, _ := file.Stat() // the task is paused, and the file is open
	seen := w.active.open.useOf(path, st, inuse.IsOpenForWriting(file))
	// Git relies on its files being replaced whole.
	if seen == unused && w.active.workspace.Project.Repo().Owner(path, false) == "" && inuse.IsOpenElsewhere(file) {
		return watched
	}
	return seen
}

func (w *writer) fill(path string, flags int, v overlay.Version) error {
	file, err := w.roots.Open(path, unix.O_WRONLY|flags)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := v.WriteTo(io.NewOffsetWriter(file, 0)); err != nil {
		return err
	}
	attrs := fsx.Attrs{Mode: v.Mode, UID: -1, GID: -1, Mtime: v.Mtime}
	if source := fsx.Probe(v.Source.Dir + v.Source.Rel); !v.Source.Packed && source.Exists() && os.Geteuid() == 0 {
		attrs.UID = int(source.UID)
		attrs.GID = int(source.GID)
	}
	v.Owner.SetIn(&attrs)
	return errors.Join(file.Truncate(v.Size), file.SetAttrs(attrs))
}
