package union

import (
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/store"
)

// Content is what a regular file is to hold. It is copied, so the caller can go on writing to File.
type Content struct {
	File  string
	Mode  fsx.Mode
	Mtime int64
	// Appended is set if all that its writer has done is to append that many bytes.
	// A running task's own writes then stay.
	Appended int64
}

// editor makes changes that have been found to be valid: in a task's view, or as the entries of a step.
type editor interface {
	write(path string, content Content) error
	make(path string, mode fsx.Mode, link string) error
	remove(path string) error
	rename(from, to string) error
	setAttrs(path string, mode fsx.Mode, mtime int64) error
}

// change calls do with the workspace to itself, and t.view as it is then. paths is those that do changes.
func (t *Tree) change(paths []string, do func(editor) error) error {
	return session.Visit(t.ctx, t.workspace, func(h *store.Head, roots *fsx.Roots) error {
		if roots == nil {
			return t.changeAtRest(h, paths, do)
		}
		if err := t.enterRun(h); err != nil {
			return err
		}
		if err := t.checkChangeable(paths); err != nil {
			return err
		}
		// To save a secret that an editor still has open would be to hand it to the task.
		isHidden := session.HiddenFrom(t.workspace, h)
		if slices.ContainsFunc(paths, func(path string) bool { return isHidden(path) && !t.has(path).Exists() }) {
			return unix.EACCES
		}
		return do(taskEditor{roots})
	})
}

func (t *Tree) changeAtRest(h *store.Head, paths []string, do func(editor) error) error {
	layers := t.workspace.Project.Store.Layers
	isCurrent := time.Now().Before(t.expires) && t.run == nil && slices.Equal(t.atRest.recorded, h.Layers())
	if !isCurrent || !t.atRest.isStored(layers) {
		if err := t.showAtRest(h); err != nil {
			return err
		}
		t.expires = time.Now().Add(Freshness)
	}
	if err := t.checkChangeable(paths); err != nil {
		return err
	}
	edit := &layerEditor{view: t.atRest, roots: t.guard.roots}
	if err := do(edit); err != nil {
		return err
	}
	return t.record(h, edit)
}

// has returns what the view has at a path, guarded or not.
func (t *Tree) has(path string) fsx.Stat {
	st, _ := t.view.Lstat(path) // whatever is then done with it says why not
	return st
}

func (t *Tree) checkChangeable(paths []string) error {
	for _, path := range paths {
		if !fsx.WithinAny(path, t.guard.roots) || t.IsReadOnly(path) {
			return unix.EROFS
		}
		if !slices.Contains(t.guard.roots, path) && !t.has(fsx.Parent(path)).IsDir() {
			return unix.ENOENT
		}
	}
	return nil
}

// Write creates or replaces a regular file. With exclusive it only creates one.
func (t *Tree) Write(path string, content Content, exclusive bool) error {
	return t.change([]string{path}, func(e editor) error { return t.write(e, path, content, exclusive) })
}

// WriteTogether is Write for files, by path, that mean nothing without each other.
func (t *Tree) WriteTogether(contents map[string]Content) error {
	paths := slices.Sorted(maps.Keys(contents))
	return t.change(paths, func(e editor) error {
		for _, path := range paths {
			if err := t.write(e, path, contents[path], false); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *Tree) write(e editor, path string, content Content, exclusive bool) error {
	st := t.has(path)
	switch {
	case t.WouldGuard(path, content.Mode):
		return unix.EROFS
	case st.IsDir():
		return unix.EISDIR
	case st.Exists() && (exclusive || !st.IsRegular()):
		return unix.EEXIST
	}
	return e.write(path, content)
}

// Make creates a directory, a FIFO, or a link to a target.
func (t *Tree) Make(path string, mode fsx.Mode, target string) error {
	return t.change([]string{path}, func(e editor) error {
		if t.has(path).Exists() {
			return unix.EEXIST
		}
		if t.WouldGuard(path, mode) {
			return unix.EROFS
		}
		return e.make(path, mode, target)
	})
}

// Remove deletes a file or an empty directory.
func (t *Tree) Remove(path string) error {
	return t.change([]string{path}, func(e editor) error {
		if !t.has(path).Exists() {
			return unix.ENOENT
		}
		if err := t.checkEmpty(path); err != nil {
			return err
		}
		return e.remove(path)
	})
}

// checkEmpty fails for a directory that holds something.
func (t *Tree) checkEmpty(path string) error {
	if !t.has(path).IsDir() {
		return nil
	}
	names, err := t.view.ReadDir(path)
	if len(names) > 0 {
		return unix.ENOTEMPTY
	}
	return err
}

// Rename is rename(2). With exclusive it replaces nothing.
func (t *Tree) Rename(from, to string, exclusive bool) error {
	return t.change([]string{from, to}, func(e editor) error {
		source := t.has(from)
		target := t.has(to)
		switch {
		case !source.Exists():
			return unix.ENOENT
		case target.Exists() && exclusive:
			return unix.EEXIST
		case from == to:
			return nil
		case fsx.Beneath(to, from):
			return unix.EINVAL
		case t.WouldGuard(to, source.Mode):
			return unix.EROFS
		case target.IsDir() && !source.IsDir():
			return unix.EISDIR
		case target.Exists() && !target.IsDir() && source.IsDir():
			return unix.ENOTDIR
		}
		if err := t.checkEmpty(to); err != nil {
			return err
		}
		return e.rename(from, to)
	})
}

// SetAttrs sets the permissions of mode, and the time of the last change. Either can be 0, to leave it.
func (t *Tree) SetAttrs(path string, mode fsx.Mode, mtime int64) error {
	gitDir := t.guard.repo.Owner(path, false)
	if mode == 0 && gitDir != "" && strings.Contains(path[len(gitDir):], "/objects/") {
		return nil // git touches a pack instead of storing an object again, and that is not worth a copy
	}
	return t.change([]string{path}, func(e editor) error {
		st := t.has(path)
		if !st.Exists() {
			return unix.ENOENT
		}
		if mode == 0 {
			mode = st.Mode
		}
		return e.setAttrs(path, st.Type()|mode.Perm(), mtime)
	})
}
