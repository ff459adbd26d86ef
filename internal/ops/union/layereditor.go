package union

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// layerEditor turns one change to a workspace at rest into entries. It writes nothing itself.
type layerEditor struct {
	view    *layered
	roots   []string
	entries map[string]overlay.Entry
	timed   []string // the directories whose time was set on purpose
}

// sorted returns the entries so far, sorted by path.
func (e *layerEditor) sorted() []overlay.Entry {
	entries := slices.Collect(maps.Values(e.entries))
	overlay.Sort(entries)
	return entries
}

// put adds an entry that changes a path from its present version to after.
func (e *layerEditor) put(path string, after overlay.Version) error {
	before, err := e.view.Version(path)
	if err != nil {
		return err
	}
	return e.add(path, before, after)
}

func (e *layerEditor) add(path string, before, after overlay.Version) error {
	if e.entries == nil {
		e.entries = map[string]overlay.Entry{}
	}
	// The inode and the ctime identify a real file, and mean nothing for a layer's file.
	after.Ino = 0
	after.Ctime = 0
	e.entries[path] = overlay.Entry{Path: path, Before: before, After: after}
	if slices.Contains(e.roots, path) {
		return nil
	}
	// As in a task's step, the directories above have entries too.
	dir := fsx.Parent(path)
	if _, added := e.entries[dir]; added {
		return nil
	}
	was, err := e.view.Version(dir)
	if err != nil {
		return err
	}
	is := was
	if before.Mode.Exists() != after.Mode.Exists() {
		is.Mtime = time.Now().UnixNano()
	}
	return e.add(dir, was, is)
}

func (e *layerEditor) write(path string, content Content) error {
	// The source is marked as packed so that the layer copies it. A layer would link to a whole file in the state
	// directory, and the caller goes on writing to this one.
	source := fsx.Source{Rel: content.File}
	after, err := overlay.Describe(source, fsx.Probe(content.File))
	if err != nil {
		return err
	}
	if !after.Mode.IsRegular() {
		return unix.EIO // the state has been deleted
	}
	after.Source.Packed = true
	after.Mode = content.Mode
	after.Mtime = content.Mtime
	return e.put(path, after)
}

func (e *layerEditor) make(path string, mode fsx.Mode, link string) error {
	return e.put(path, overlay.Version{Mode: mode, Link: link, Mtime: time.Now().UnixNano()})
}

func (e *layerEditor) remove(path string) error { return e.put(path, overlay.Version{}) }

func (e *layerEditor) setAttrs(path string, mode fsx.Mode, mtime int64) error {
	before, err := e.view.Version(path)
	if err != nil {
		return err
	}
	after := before
	after.Mode = mode
	if mtime != 0 {
		after.Mtime = mtime
		e.timed = append(e.timed, path)
	}
	return e.add(path, before, after)
}

func (e *layerEditor) rename(from, to string) error {
	moved, err := e.view.Version(from)
	if err != nil {
		return err
	}
	if err := e.add(from, moved, overlay.Version{}); err != nil {
		return err
	}
	if moved.Mode.Type() == unix.S_IFSOCK {
		return nil // a layer can't hold a socket
	}
	if err := e.put(to, moved); err != nil || !moved.Mode.IsDir() {
		return err
	}
	names, err := e.view.ReadDir(from)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := e.rename(from+"/"+name, to+"/"+name); err != nil {
			return err
		}
	}
	return nil
}
