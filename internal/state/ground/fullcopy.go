//go:build unix

package ground

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// A full copy gets each file in the cheapest way that keeps the file from changing:
//
//	the last snapshot has it       a hard link to that copy
//	it is in an ignored directory  a hard link to the original, since such directories can hold gigabytes
//	otherwise                      a copy, or a reflink where the filesystem has them
//
// A tracked file is never linked to its original, since an editor that writes in place would change the full copy.

// fullCopyMaker holds the state of making one full copy.
type fullCopyMaker struct {
	Source
	last      latest
	ignored   map[string]bool // the directories that git ignores
	inventory inventory
	leaves    []leaf
}

// leaf is an entry of the full copy that is not a directory.
type leaf struct {
	path     string
	dir, row int    // its indexes in the inventory
	linkTo   string // the file to link to; "" if the entry must be copied
	used     int64  // the space that a copy takes
}

// makeFullCopy makes a full copy of the project as it is now, and notes it as the latest.
func (s Source) makeFullCopy(ctx context.Context, last latest) (latest, error) {
	m := &fullCopyMaker{Source: s, last: last, ignored: map[string]bool{}}
	if s.canLink() {
		for _, dir := range s.Repo.IgnoredDirs(ctx) {
			m.ignored[dir] = true
		}
	}
	m.list(s.root(), false)
	if err := m.checkRoom(); err != nil {
		return latest{}, err
	}
	fullCopy, err := s.Layers.NewFullCopy(func(files string) error { return m.fill(ctx, files) })
	if err != nil {
		return latest{}, err
	}
	note{Layer: fullCopy}.write(s.fullCopyNote())
	return latest{fullCopy: fullCopy, inventory: m.inventory}, nil
}

// canLink reports whether the project and the state are on one mount.
func (s Source) canLink() bool { return fsx.Probe(s.root()).Volume == fsx.Probe(s.Layers.Dir).Volume }

// list adds a real directory, and everything beneath it, to the inventory.
func (m *fullCopyMaker) list(dir string, isIgnored bool) {
	st := fsx.Probe(dir)
	fsx.WaitForTick(st.Ctime, dir) // from here on, a new entry gives the directory another ctime
	children, err := fsx.List(dir)
	d := inventoryDir{rel: dir[len(m.root()):], original: stampOf(st)}
	if err != nil {
		d.original.ctime = 0 // the task goes without what can't be listed
	}
	var inner []string
	for _, child := range children {
		path := dir + "/" + child.Name
		if m.isExcluded(path) || !canCopy(child.Stat) {
			continue
		}
		if m.Hiding.Hides(path, child.IsDir()) {
			d.original.ctime = 0
			continue
		}
		r := row{name: child.Name, original: stampOf(child.Stat), isShared: isIgnored && child.IsRegular()}
		if child.IsDir() {
			inner = append(inner, path)
		} else {
			linkTo := m.linkFor(path, r, child.Stat)
			m.leaves = append(m.leaves, leaf{path, len(m.inventory), len(d.rows), linkTo, child.Used})
		}
		d.rows = append(d.rows, r)
	}
	m.inventory = append(m.inventory, d)
	for _, path := range inner {
		m.list(path, isIgnored || m.ignored[path])
	}
}

// linkFor returns the file that the full copy can link to for the real file at path, or "" if there is none.
func (m *fullCopyMaker) linkFor(path string, r row, st fsx.Stat) string {
	if r.isShared {
		return path
	}
	if e := overlay.Find(m.last.entries, path); e != nil && (change{st: st}).isIn(e) {
		return e.After.Source.File()
	}
	if was := m.last.inventory.find(path[len(m.root()):]); was != nil && !was.isShared && was.holds(st) {
		return m.Layers.Lowers(overlay.Stack{m.last.fullCopy}, m.root())[0] + path[len(m.root()):]
	}
	return ""
}

// checkRoom fails if the full copy would fill the disk.
func (m *fullCopyMaker) checkRoom() error {
	const block = 4096
	needed := int64(len(m.inventory)) * block
	largest := leaf{}
	for _, l := range m.leaves {
		if l.linkTo == "" {
			needed += l.used
		}
		if l.linkTo == "" && l.used > largest.used {
			largest = l
		}
	}
	if !m.canLink() && fsx.Beneath(m.Repo.Common, m.root()) && !fsx.Probe(m.Mirror()).Exists() {
		needed += fsx.Usage(m.Repo.Common)
	}
	var space unix.Statfs_t
	if err := unix.Statfs(m.Layers.Dir, &space); err != nil {
		return err
	}
	free := int64(space.Bavail) * int64(space.Bsize)
	if needed < free || fsx.CanClone(largest.path, m.Layers.Dir) {
		return nil
	}
	return fault.New(fault.Failed, "a snapshot of the project needs %s, and the state's filesystem has %s free",
		text.Size(needed), text.Size(free)).Next(noRoomHint)
}

// fill makes the files of the full copy, and completes and stores the inventory.
func (m *fullCopyMaker) fill(ctx context.Context, files string) error {
	top := files + m.root()
	for _, d := range m.inventory {
		if err := fsx.MkdirAll(fsx.Disk, top+d.rel); err != nil {
			return err
		}
	}
	if fsx.Beneath(m.Repo.Common, m.root()) {
		if err := fsx.MkdirAll(fsx.Disk, files+m.Repo.Common); err != nil { // see overlay.Tree
			return err
		}
	}
	const perGroup = 16 // the leaves for which a directory is opened once
	groups := slices.Collect(slices.Chunk(m.leaves, perGroup))
	err := fsx.Parallel(len(groups), func(i int) error {
		if m.Progress != nil {
			m.Progress(i*perGroup, len(m.leaves))
		}
		return cmp.Or(ctx.Err(), m.placeAll(files, groups[i]))
	})
	for i := len(m.inventory) - 1; err == nil && i >= 0; i-- {
		d := &m.inventory[i]
		listed := len(d.rows)
		d.rows = slices.DeleteFunc(d.rows, func(r row) bool { return !r.original.mode.Exists() })
		if len(d.rows) < listed {
			d.original.ctime = 0
		}
		err = overlay.CopyAttrs(top+d.rel, m.root()+d.rel, fsx.Stat{Mode: d.original.mode, Mtime: d.original.mtime})
	}
	if err != nil {
		return err
	}
	return fsx.WriteFile(fsx.Disk, fsx.Parent(files)+"/listing", m.inventory.encode(), false)
}

// copyBuffers are for dirPair.copyPlain.
var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func (m *fullCopyMaker) placeAll(files string, leaves []leaf) (err error) {
	for len(leaves) > 0 && err == nil {
		dir := fsx.Parent(leaves[0].path)
		pair := openPair(dir, files+dir)
		for d := leaves[0].dir; len(leaves) > 0 && leaves[0].dir == d && err == nil; leaves = leaves[1:] {
			err = m.place(files, pair, leaves[0])
		}
		pair.close()
	}
	return err
}

// placeQuickly tries the ways to place a file that are cheaper than copyWhole, and reports whether one has worked.
func placeQuickly(at string, pair *dirPair, l leaf, r *row) bool {
	switch l.linkTo {
	case l.path:
		return pair.link(r.name) == nil
	case "":
		buffer := copyBuffers.Get().(*[64 << 10]byte)
		defer copyBuffers.Put(buffer)
		return pair.copyPlain(r.name, r.original, buffer[:])
	}
	return fsx.HardLink(l.linkTo, at) == nil
}

// place links or copies one file. If the file has to be left out, its row is left without a mode.
func (m *fullCopyMaker) place(files string, pair *dirPair, l leaf) error {
	r := &m.inventory[l.dir].rows[l.row]
	at := files + l.path
	if !placeQuickly(at, pair, l, r) {
		original, err := copyWhole(at, l.path)
		if err != nil && !errors.Is(err, errUnsteady) {
			return err
		}
		r.original = stampOf(original)
		r.isShared = false
	}
	made, _ := fsx.StatAt(pair.to, r.name) // zero if the file was left out
	r.inode = made.Ino
	r.ctime = made.Ctime
	if r.isShared {
		r.original.inode = made.Ino
	}
	return nil
}
