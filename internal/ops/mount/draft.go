package mount

import (
	"syscall"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/ops/union"
)

// draft is a private copy of a file that is open for writing. The draft is saved to the tree, by path, on close and
// fsync. So no write ever goes into a layer, or into the view of a run that has ended.
type draft struct {
	union.Content
	file     fsx.File
	unsaved  bool
	isNew    bool // the tree has no such file yet
	nameless bool // the file has been deleted or replaced, so the draft is never saved
	// isLock marks one of git's lock files. A lock file reaches the tree only by being renamed, so that a mere git
	// status makes no step.
	isLock bool
}

func (d *draft) stat() (fsx.Stat, error) {
	st, err := d.file.Stat()
	st.Mode = d.Mode
	st.Mtime = d.Mtime
	return st, err
}

func (d *draft) touch() {
	d.unsaved = true
	d.Appended = 0
	d.Mtime = time.Now().UnixNano()
}

// append adds data to the end of the draft. It ignores the kernel's offset, which is the end of the file as the kernel
// last saw it, and may be out of date.
func (d *draft) append(data []byte) (int, error) {
	st, err := d.file.Stat()
	if err != nil {
		return 0, err
	}
	onlyAppended := !d.unsaved || d.Appended > 0
	earlier := d.Appended
	d.touch()
	count, err := d.file.WriteAt(data, st.Size)
	if onlyAppended {
		d.Appended = earlier + int64(count)
	}
	return count, err
}

func (d *draft) truncate(size int64) error {
	if err := d.file.Truncate(size); err != nil {
		return err
	}
	d.touch()
	return nil
}

func (d *draft) delete() {
	d.file.Close()
	_ = fsx.Disk.Remove(d.File) // or else it goes when the mount does
}

func (f *filesystem) newDraft(mode fsx.Mode, mtime int64) (*draft, error) {
	file, path, err := f.tree.NewScratch()
	return &draft{Content: union.Content{File: path, Mode: mode, Mtime: mtime}, file: file}, err
}

// setDraft replaces a node's draft, and deletes the old one. d may be nil.
func (n *node) setDraft(d *draft) {
	if n.draft != nil {
		n.draft.delete()
	}
	n.draft = d
	n.pages = pages{}
	n.doubtSelf()
	if d == nil {
		delete(n.fs.drafts, n)
		n.ForgetPersistent()
		return
	}
	n.fs.drafts[n] = true
}

// beginDraft makes sure that a node has a draft of its file's present content. If empty is set, the caller is about to
// truncate the file, so the content is not copied.
func (n *node) beginDraft(empty bool) error {
	path, err := n.path()
	if err != nil {
		return err
	}
	st, err := n.fs.stat(n, path)
	switch {
	case err != nil:
		return err
	case n.fs.tree.IsReadOnly(path):
		return syscall.EROFS
	case n.writers > 0 || n.isUnsaved():
		return nil
	}
	return n.loadDraft(path, st, empty)
}

func (n *node) loadDraft(path string, st fsx.Stat, empty bool) error {
	d, err := n.fs.newDraft(st.Mode, st.Mtime)
	if err != nil {
		return err
	}
	if !empty {
		err = n.fs.copyTo(d.file, path)
	}
	if err != nil {
		d.delete()
		return err
	}
	n.setDraft(d)
	return nil
}

func (f *filesystem) copyTo(to fsx.File, path string) error {
	reader, err := f.tree.OpenFile(path)
	if err != nil {
		return err
	}
	defer reader.Close()
	return reader.CopyTo(to)
}

// renewDraft reloads the node's draft if it is saved and the file has changed. If the file is gone, the draft stays.
func (n *node) renewDraft() {
	if path, err := n.path(); err == nil && !n.draft.unsaved && !n.draft.nameless {
		_, _ = n.fs.stat(n, path) // it calls reloadDraft
	}
}

// reloadDraft copies the file into the node's saved draft again, if a task or a command has changed the file since the
// draft was saved.
func (n *node) reloadDraft(path string, st fsx.Stat) error {
	own, err := n.draft.stat()
	if err != nil || own.Size == st.Size && own.Mtime == st.Mtime && own.Mode == st.Mode {
		return err
	}
	return n.loadDraft(path, st, false)
}

// save writes the node's draft to the tree, if the draft has unsaved changes. It is called on close and fsync.
func (n *node) save() error {
	d := n.draft
	if d == nil || !d.unsaved || d.nameless || d.isLock {
		return nil
	}
	path, err := n.path()
	if err != nil {
		return err
	}
	return n.saveAs(path, false)
}

func (n *node) saveAs(path string, exclusive bool) error {
	err := n.fs.tree.Write(path, n.draft.Content, exclusive)
	if err == nil {
		n.markSaved()
	}
	return err
}

// saveTracking saves a draft that git renames to its configuration.
func (n *node) saveTracking() error {
	err := n.fs.tree.Track(n.draft.File)
	if err == nil {
		n.markSaved()
	}
	return err
}

func (n *node) markSaved() {
	d := n.draft
	n.changedSelf()
	wasLock := d.isLock
	d.unsaved = false
	d.Appended = 0
	d.isNew = false
	d.isLock = false
	if wasLock {
		n.dropIdleDraft()
	}
}

// isUnsaved reports whether a node has a draft with unsaved changes. n may be nil.
func (n *node) isUnsaved() bool { return n != nil && n.draft != nil && n.draft.unsaved }

// hasDraftWithin reports whether the file at path, or any file beneath it, has a draft.
func (f *filesystem) hasDraftWithin(path string) bool {
	for n := range f.drafts {
		if at, err := n.path(); err == nil && fsx.Within(at, path) {
			return true
		}
	}
	return false
}

// isOnlyDraft reports whether a node is a new file that the tree does not have yet. n may be nil.
func (n *node) isOnlyDraft() bool { return n != nil && n.draft != nil && n.draft.isNew }

// forgetName notes that a node's name is being deleted or given to another file, so that its draft is never saved. n
// may be nil.
func (n *node) forgetName() {
	if n == nil || n.draft == nil {
		return
	}
	n.draft.nameless = true
	n.draft.isLock = false
	n.dropIdleDraft()
}

func (n *node) dropIdleDraft() {
	if n.opened == 0 && n.draft != nil && !n.draft.isLock {
		n.setDraft(nil)
	}
}
