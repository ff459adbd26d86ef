package union

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/state/store"
)

// Content is the new content and metadata of a regular file.
type Content struct {
	// File is the path of a temporary file with the content. The Tree copies the content, so the caller can go on
	// writing to File.
	File  string
	Mode  fsx.Mode
	Mtime int64
	// Appended is the number of bytes at the end of File that were appended, if the writer has done nothing else; it is
	// otherwise 0. Only those bytes are then added to a running task's file, so that the task's own writes stay.
	Appended int64
}

// editor makes changes that the Tree has already validated. A taskEditor makes them in a running task's view, and a
// layerEditor turns them into the entries of a step.
type editor interface {
	write(path string, content Content) error
	make(path string, mode fsx.Mode, link string) error
	remove(path string) error
	rename(from, to string) error
	setAttrs(path string, mode fsx.Mode, mtime int64) error
}

// change calls edit with the workspace lock held and t.view up to date. paths lists the paths that it will change.
func (t *Tree) change(paths []string, edit func(editor) error) error {
	do := func(e editor) error {
		if err := t.remakeDirs(e, paths); err != nil {
			return err
		}
		return edit(e)
	}
	return control.Visit(t.ctx, t.workspace, paths, func(h *store.Head, roots *fsx.Roots) error {
		if roots == nil {
			return t.changeAtRest(h, paths, do)
		}
		if err := t.enterRun(h); err != nil {
			return err
		}
		if err := t.checkChangeable(paths); err != nil {
			return err
		}
		// An editor may still have a hidden file open. Saving that file would hand its secret to the task.
		isHidden := control.HiddenFrom(t.workspace, h)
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

// has returns the metadata that the workspace has at a path, even if the path is guarded.
func (t *Tree) has(path string) fsx.Stat {
	st, _ := t.view.Lstat(path) // the operation that follows reports any error
	return st
}

func (t *Tree) checkChangeable(paths []string) error {
	for _, path := range paths {
		if !fsx.WithinAny(path, t.guard.roots) || t.IsReadOnly(path) {
			return unix.EROFS
		}
		dir := fsx.Parent(path)
		if !slices.Contains(t.guard.roots, path) && !t.has(dir).IsDir() && !t.isForgottenDir(dir) {
			return unix.ENOENT
		}
	}
	return nil
}

// Write creates or replaces a regular file. With exclusive, it fails if the path exists.
func (t *Tree) Write(path string, content Content, exclusive bool) error {
	return t.change([]string{path}, func(e editor) error { return t.write(e, path, content, exclusive) })
}

// WriteTogether writes several files, given by path, as one change. It is for files that mean nothing without each
// other.
func (t *Tree) WriteTogether(contents map[string]Content) error {
	paths := slices.Sorted(maps.Keys(contents))
	return t.change(paths, func(e editor) error {
		for _, path := range paths {
			if fsx.Base(path) == tableList {
				if err := t.checkListed(path, contents); err != nil {
					return err
				}
			}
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

// Make creates a directory, a FIFO or a symbolic link, as mode says. target is used only for a link.
func (t *Tree) Make(path string, mode fsx.Mode, target string) error {
	return t.change([]string{path}, func(e editor) error {
		if t.has(path).Exists() {
			return unix.EEXIST
		}
		if t.WouldGuard(path, mode) {
			return unix.EROFS
		}
		if mode.IsDir() {
			t.rememberDir(path)
		}
		return e.make(path, mode, target)
	})
}

// Remove deletes a file or an empty directory.
func (t *Tree) Remove(path string) error {
	if t.isForgottenDir(path) {
		delete(t.emptyDirs, path)
		return nil
	}
	return t.change([]string{path}, func(e editor) error {
		if !t.has(path).Exists() {
			return unix.ENOENT
		}
		if err := cmp.Or(t.checkEmpty(path), t.checkNotListed(path)); err != nil {
			return err
		}
		delete(t.emptyDirs, path)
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

// Rename moves a file or directory, as rename(2) does. With exclusive, it fails if to exists.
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

// SetAttrs sets a file's permissions to those of mode, and sets its modification time. A mode or mtime of 0 leaves that
// attribute unchanged.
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
