package mount

import (
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/ops/union"
)

// The kernel caches what the mount tells it about a name, so that a git status costs almost no requests. The node of
// each directory remembers what the kernel was told. Whenever a name is looked at again, for a request or because the
// union.Tree has reported a change, node.tell compares the file with what was told. If they differ, tell queues a
// correction: a message that makes the kernel forget the name. settle.go sends the corrections.

const (
	// untilCorrected is how long the kernel may keep an answer whose changes the tree reports.
	untilCorrected = 24 * time.Hour
	// mostAbsent bounds the missing names that the kernel may remember for one directory.
	mostAbsent = 1000
)

// version is the part of a file's metadata that shows whether the file has changed. The zero version stands for no
// file.
type version struct {
	mode               fsx.Mode
	ino                uint64
	size, mtime, ctime int64
}

func versionOf(st fsx.Stat) version {
	if st.IsDir() {
		st.Ino = 0 // the mount numbers directories itself
	}
	return version{st.Mode, st.Ino, st.Size, st.Mtime, st.Ctime}
}

// isRecent reports whether a file has changed so lately that it may be about to change again, perhaps within the same
// tick of the clock. The kernel keeps nothing of such a file.
func (v version) isRecent() bool {
	age := time.Since(time.Unix(0, v.ctime))
	hasCoarseTimes := v.ctime%int64(time.Second) == 0
	return age < union.Freshness || hasCoarseTimes && age < 2*time.Second
}

// told is what the kernel knows about one name in a directory.
type told struct {
	version
	keepsAbsence bool // the kernel remembers that the name is missing
}

// slot is a name in a directory. With no directory, it stands for the root.
type slot struct {
	dir  *node
	name string
}

// correction says what the kernel must forget about one name.
type correction struct {
	slot
	child   *node // the node whose attributes are out of date, or nil
	entry   bool  // the name leads to another file now, or to none, or no longer to none
	content bool  // the child is open, and its pages are out of date
	listing bool  // the directory's listing is out of date
	deleted bool  // watchers of the file itself are to hear that it has gone
}

// tell notes that the file called name in the directory n now has the metadata st.
func (n *node) tell(name string, st fsx.Stat) {
	was, isKnown := n.told[name]
	is := was
	is.version = versionOf(st)
	if is.version != was.version && (isKnown || n.isListed) {
		n.correct(name, was, st)
		n.setKeepsAbsence(&is, false)
	}
	if is.mode.Exists() || is.keepsAbsence {
		n.remember(name, is)
	} else {
		delete(n.told, name)
	}
	if !is.mode.Exists() {
		delete(n.offsets, name)
	}
}

func (n *node) remember(name string, t told) {
	if n.told == nil {
		n.told = map[string]told{}
	}
	n.told[name] = t
}

func (n *node) setKeepsAbsence(t *told, keeps bool) {
	if keeps && !t.keepsAbsence {
		n.absent++
	}
	if !keeps && t.keepsAbsence {
		n.absent--
	}
	t.keepsAbsence = keeps
}

// correct queues the correction, and the event for watchers, that a change of a file from was to st calls for.
func (n *node) correct(name string, was told, st fsx.Stat) {
	f := n.fs
	is := versionOf(st)
	child := nodeOf(n.GetChild(name))
	// The kernel knows of a change that was made through the mount, and has told the watchers.
	isOwn := f.own[slot{n, name}] || child.isUnsaved()
	isReplaced := child != nil && !child.standsFor(st) && !isOwn
	c := correction{slot: slot{n, name}, child: child}
	c.entry = was.keepsAbsence || isReplaced
	// The kernel drops an open file's pages if a getattr brings a new time, but the herald's call may bring it first.
	c.content = child != nil && child.opened > 0 && !isOwn && !isReplaced
	c.listing = was.mode.Type() != is.mode.Type() || was.ino != is.ino
	c.deleted = isReplaced && !child.IsDir() && child.draft == nil
	if c.listing {
		n.listings++
	}
	f.queue(c)
	if !isOwn {
		f.announcer.note(n, name, was.version, is)
	}
}

// tellSelf is tell for the node's own file.
func (n *node) tellSelf(st fsx.Stat) {
	name, parent := n.Parent()
	if parent != nil {
		nodeOf(parent).tell(name, st)
	} else if is := versionOf(st); n.IsRoot() && is != n.fs.rootVersion {
		n.fs.rootVersion = is
		n.fs.queue(correction{child: n})
	}
}

// tellAbsent notes that a name is missing from the directory n, and reports whether the kernel may remember that.
func (n *node) tellAbsent(name string) (mayKeep bool) {
	n.tell(name, fsx.Stat{})
	if n.absent >= mostAbsent || n.fs.announcer.isPending(slot{n, name}) {
		return false
	}
	absent := n.told[name]
	n.setKeepsAbsence(&absent, true)
	n.remember(name, absent)
	return true
}

// tellPresent notes that the kernel has been given a file for a name, and so no longer takes the name for missing.
func (n *node) tellPresent(name string) {
	if t, isKnown := n.told[name]; isKnown {
		n.setKeepsAbsence(&t, false)
		n.told[name] = t
	}
}

// changed notes that a name in the directory n has been changed through the mount.
func (n *node) changed(name string) {
	n.tellPresent(name)
	n.fs.own[slot{n, name}] = true
	n.doubt(name)
}

// doubt has the next settle look again at a name in the directory n.
func (n *node) doubt(name string) {
	n.fs.doubted[slot{n, name}] = true
	n.fs.signal()
}

// doubtSelf is doubt for the node's own name. It does not count as a change through the mount, so watchers still hear
// of a change from outside.
func (n *node) doubtSelf() {
	if name, parent := n.Parent(); parent != nil {
		nodeOf(parent).doubt(name)
	}
}

// changedSelf is changed for the node's own name.
func (n *node) changedSelf() {
	if name, parent := n.Parent(); parent != nil {
		nodeOf(parent).changed(name)
	}
}

// watchedStat is stat for an answer that the kernel is to keep. It sets the watches before it reads the metadata, so
// that no change goes unreported. isWatched says whether the watches are in place.
func (f *filesystem) watchedStat(n *node, path string) (st fsx.Stat, isWatched bool, err error) {
	if err := f.refreshFor(n); err != nil {
		return st, false, err
	}
	isWatched = path == f.tree.Root() || f.tree.IsAliased(path) || f.tree.Watch(fsx.Parent(path))
	st, err = f.peek(n, path)
	if err == nil && st.IsDir() { // its times change with its names
		isWatched = isWatched && f.tree.Watch(path)
		st, err = f.peek(n, path)
	}
	return st, isWatched, err
}

// lifetime returns how long the kernel may keep the name and the attributes of the node's file.
func (n *node) lifetime(path string, st fsx.Stat, isWatched bool) time.Duration {
	switch {
	case !n.standsFor(st):
		return 0
	case st.IsDir() && isWatched:
		return untilCorrected
	case st.IsDir():
		return union.Freshness
	case !isWatched || n.draft != nil || versionOf(st).isRecent() || n.fs.tree.MayChangeUnseen(path, st):
		return 0 // with an old size, the file would be read short
	}
	return untilCorrected
}

// pages says which content of a file the kernel may have in its page cache.
type pages struct {
	version // zero if that is not known
	// isClean means that the kernel has dropped all earlier content. The kernel does that at some time after the reply
	// to an open, so only the release of that open's handle proves it.
	isClean bool
}

// keepsPages reports whether the kernel may keep the node's pages as a new handle begins to read.
func (n *node) keepsPages(h *handle) bool {
	st, err := h.reader.Stat()
	is := versionOf(st)
	switch {
	case err != nil:
		n.pages = pages{}
	case is == n.pages.version:
		h.read = is
		return n.pages.isClean
	case n.opened > 1 || is.isRecent() || h.reader.HasWriter(): // a write through a mapping need not change the times
		n.pages = pages{}
	default:
		h.read = is
		n.pages = pages{version: is}
	}
	return false
}
