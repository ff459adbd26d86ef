package mount

import (
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/watch"
)

func (f *filesystem) queue(c correction) {
	f.corrections = append(f.corrections, c)
	f.signal()
}

// signal makes the server's main loop call settle.
func (f *filesystem) signal() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// settle returns once the kernel has forgotten everything that has changed so far. It first calls prepare, if that is
// not nil, under f.mu.
//
// The kernel takes a directory's lock to forget a name there, and holds that same lock while it waits for the answer to
// a lookup or a change. To avoid a deadlock, corrections are sent without f.mu. And the only requests that may call
// settle are the opening of a directory and of a file for reading, for which the kernel holds no lock.
func (f *filesystem) settle(prepare func()) {
	f.settling.Lock()
	defer f.settling.Unlock()
	f.renaming.Lock()
	f.mu.Lock()
	if prepare != nil {
		prepare()
	}
	f.check(f.tree.Changes())
	corrections := f.corrections
	f.corrections = nil
	events := f.announcer.takeNoted()
	f.mu.Unlock()
	f.renaming.Unlock()
	f.send(corrections)
	f.announcer.announce(events)
}

// send passes corrections to the kernel. An error means that the kernel has forgotten the file already.
func (f *filesystem) send(corrections []correction) {
	const attributesOnly = -1
	listings := map[*node]bool{}
	for _, c := range corrections {
		// An inode that the kernel lacks may be in the reply to a lookup that is still on its way. Forgetting the
		// name waits for that reply.
		isUnknown := c.child != nil && c.child.NotifyContent(attributesOnly, 0) == syscall.ENOENT
		if c.entry || isUnknown && c.dir != nil {
			f.sendEntry(c)
		}
		if c.content {
			f.awaitSave()
			_ = c.child.NotifyContent(0, 0)
		}
		if c.listing {
			listings[c.dir] = true
		}
	}
	for dir := range listings {
		_ = dir.NotifyContent(0, 0)
	}
}

// awaitSave returns once no request is being served. Waiting for a save is better done here than in the kernel, where
// not even SIGKILL ends the wait; see isDying.
func (f *filesystem) awaitSave() { f.locked(func() error { return nil }) }

func (f *filesystem) sendEntry(c correction) {
	f.awaitSave()
	if c.deleted {
		_ = c.dir.NotifyDelete(c.name, &c.child.Inode)
	} else {
		_ = c.dir.NotifyEntry(c.name)
	}
}

// check looks again at the changed paths that the kernel knows of, and at the doubted names.
func (f *filesystem) check(changes watch.Changes) {
	dirs := map[*node]bool{}
	if changes[f.tree.Root()] {
		f.root.checkAll()
		dirs[f.root] = true
	}
	for path, isDeep := range changes {
		dir, name := f.find(path)
		if dir == nil {
			dirs[f.root] = dirs[f.root] || path == f.tree.Root()
			continue
		}
		dirs[dir] = true
		child := nodeOf(dir.GetChild(name))
		if child != nil {
			child.pages = pages{} // the times miss some writes through a mapping, but its closing is reported
		}
		if child != nil && child.IsDir() && isDeep {
			child.checkAll()
		}
		dir.checkName(name)
	}
	for s := range f.doubted {
		s.dir.checkName(s.name)
		s.dir.forgetSaved(s.name)
		dirs[s.dir] = true
	}
	clear(f.doubted)
	clear(f.own)
	for dir, hasChanged := range dirs {
		if hasChanged {
			dir.checkSelf()
		}
	}
}

// find returns the node of the directory that holds path, and the name there. The node is nil if the kernel does not
// know that directory.
func (f *filesystem) find(path string) (dir *node, name string) {
	names := f.tree.Route(path)
	if len(names) == 0 {
		return nil, ""
	}
	dir = f.root
	for _, above := range names[:len(names)-1] {
		dir = nodeOf(dir.GetChild(above))
		if dir == nil {
			return nil, ""
		}
	}
	return dir, names[len(names)-1]
}

// checkSelf is checkName for the node's own name.
func (n *node) checkSelf() {
	if name, parent := n.Parent(); parent != nil {
		nodeOf(parent).checkName(name)
	} else if n.IsRoot() {
		st, _ := n.fs.tree.Peek(n.fs.tree.Root()) // after an error, the kernel asks again
		n.tellSelf(st)
	}
}

// checkName looks again at one name in the directory n, if the kernel knows anything about that name.
func (n *node) checkName(name string) {
	if _, isKnown := n.told[name]; !isKnown && !n.isListed {
		return
	}
	path, err := n.pathOf(name)
	if err != nil {
		return
	}
	child := nodeOf(n.GetChild(name))
	var st fsx.Stat
	if child.isUnsaved() {
		st, err = child.draft.stat()
	} else {
		st, err = n.fs.tree.Peek(path)
	}
	if err != nil {
		n.forgetAbout(name)
		return
	}
	n.tell(name, st)
}

// forgetSaved makes the kernel forget a name in the directory n if a change through the mount has given the name
// another file, as a save does. The name then gets a new node, with that file's inode number.
func (n *node) forgetSaved(name string) {
	child := nodeOf(n.GetChild(name))
	if child == nil || !child.isNameKept || child.IsDir() || child.writers > 0 {
		return
	}
	if now := n.told[name]; !child.standsFor(fsx.Stat{Mode: now.mode, Ino: now.ino}) {
		n.fs.queue(correction{slot: slot{n, name}, child: child, entry: true})
	}
}

// checkDir looks again at all that the kernel knows about the names in the directory n.
func (n *node) checkDir() {
	path, err := n.path()
	if err != nil || len(n.told) == 0 && !n.isListed {
		return
	}
	if !n.fs.tree.Watch(path) {
		n.forgetNames()
		return
	}
	if n.isListed {
		if _, err := n.list(path); err == nil {
			return
		}
		n.forgetListing()
	}
	for name := range n.told {
		n.checkName(name)
	}
}

// checkAll is checkDir for n and every directory beneath it.
func (n *node) checkAll() {
	if path, err := n.path(); err == nil {
		n.fs.tree.Watch(path) // even if no name in it is known, since the kernel keeps its times
	}
	n.checkDir()
	for _, dir := range n.subdirectories() {
		dir.checkAll()
	}
}

func (n *node) subdirectories() (dirs []*node) {
	for _, child := range n.Children() {
		if child.IsDir() {
			dirs = append(dirs, nodeOf(child))
		}
	}
	return dirs
}

// forgetAbout makes the kernel ask again about one name in the directory n. A subdirectory keeps its name, or a shell
// in that directory would lose its place.
func (n *node) forgetAbout(name string) {
	child := nodeOf(n.GetChild(name))
	n.fs.queue(correction{slot: slot{n, name}, child: child, entry: child == nil || !child.IsDir()})
	n.tellPresent(name)
	delete(n.told, name)
	n.forgetListing()
}

func (n *node) forgetListing() {
	if n.isListed {
		n.isListed = false
		n.listings++
		n.fs.queue(correction{slot: slot{dir: n}, listing: true})
	}
}

func (n *node) forgetNames() {
	for _, name := range slices.Collect(maps.Keys(n.told)) {
		n.forgetAbout(name)
	}
	n.forgetListing()
}

// forgetAll makes the kernel ask again about everything beneath n. It is for a workspace that can't be read, so that
// programs get the error instead of old files.
func (n *node) forgetAll() {
	n.forgetNames()
	for _, dir := range n.subdirectories() {
		dir.forgetAll()
	}
}

// sweep is a slow check of everything that the kernel knows. It finds the few changes that inotify does not report,
// such as a write through a hard link that was made a moment before, or a mount on a real directory.
type sweep struct {
	todo []*node
	next time.Time // when the next round is due
}

// advance checks directories for a millisecond, which at one call for each tick is 0.5% of a core.
func (s *sweep) advance(f *filesystem) {
	began := time.Now()
	if len(s.todo) == 0 && began.After(s.next) {
		s.next = began.Add(time.Minute)
		s.todo = []*node{f.root}
		f.tree.Doubt()
	}
	for len(s.todo) > 0 && time.Since(began) < time.Millisecond {
		dir := s.todo[0]
		s.todo = append(s.todo[1:], dir.subdirectories()...)
		dir.checkDir()
	}
}
