package rollback

import (
	"errors"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
)

// These are the permissions that a directory's owner needs.
const (
	search         = 0o100 // to pass through it
	writeAndSearch = 0o300 // to change its entries
	fullAccess     = 0o700 // to move it, and list it
)

// dirMode is a directory whose mode the transaction changes, either for good or only while the swaps are made.
type dirMode struct {
	Path               string
	Ino                uint64
	Old, During, Final fsx.Mode
	// The owners are known only if the directory's owner changes.
	OldOwner, FinalOwner fsx.Owner `json:",omitzero"`
}

func newDirMode(path string, ino uint64, old, final fsx.Mode) dirMode {
	return dirMode{Path: path, Ino: ino, Old: old, During: old | fullAccess, Final: final}
}

func (m dirMode) old() (fsx.Mode, fsx.Owner)   { return m.Old, m.OldOwner }
func (m dirMode) final() (fsx.Mode, fsx.Owner) { return m.Final, m.FinalOwner }

// planModes lists the directories whose mode the plan changes, and those that
// would stop a swap because their owner may not write to or enter them.
func (t *Transaction) planModes() error {
	modes := map[string]dirMode{}
	for _, op := range t.plan.Ops {
		if op.onlyMode() {
			if err := errors.Join(t.expect(op.Path, op.Old), t.statParents(op.Path)); err != nil {
				return err
			}
			m := newDirMode(op.Path, op.Old.Ino, op.Old.Mode, op.New.Mode)
			if op.New.Owner.Differs(op.Old.Owner()) {
				m.OldOwner = op.Old.Owner()
				m.FinalOwner = op.New.Owner
			}
			modes[op.Path] = m
		}
	}
	open := func(path string, st fsx.Stat, need fsx.Mode) {
		_, planned := modes[path]
		inTheWay := st.IsDir() && st.Mode&need != need
		if !planned && inTheWay && int(st.UID) == self.uid {
			modes[path] = newDirMode(path, st.Ino, st.Mode, st.Mode)
		}
	}
	for path, st := range t.dirs {
		open(path, st, search)
	}
	for i, g := range t.groups {
		top := g.ops[0]
		open(fsx.Parent(top.Path), t.dirs[fsx.Parent(top.Path)], writeAndSearch)
		open(top.Path, top.Old, fullAccess)
		if mode := top.New.Mode; mode.IsDir() && mode&fullAccess != fullAccess {
			modes[top.Path] = newDirMode(top.Path, t.intent.Swaps[i].NewIno, mode|fullAccess, mode)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(modes)) {
		t.intent.Modes = append(t.intent.Modes, modes[path])
	}
	return nil
}

// set changes the directory's mode. It does nothing if somebody else has replaced the directory, or has given it a mode
// that the transaction does not know.
func (m dirMode) set(fsys fsx.FS, mode fsx.Mode) error {
	st, err := fsys.Lstat(m.Path)
	if err != nil {
		return err
	}
	modeIsOurs := st.Mode == m.Old || st.Mode == m.During || st.Mode == m.Final
	if st.Ino != m.Ino || !modeIsOurs || st.Mode == mode {
		return nil
	}
	return fsys.Chmod(m.Path, mode)
}

// setOwner changes the directory's owner. It does nothing if somebody else has replaced the directory, or has given it
// an owner that the transaction does not know.
func (m dirMode) setOwner(fsys fsx.FS, owner fsx.Owner) error {
	if !owner.Known {
		return nil
	}
	st, err := fsys.Lstat(m.Path)
	ownerIsOurs := st.Owner() == m.OldOwner || st.Owner() == m.FinalOwner
	if err != nil || st.Ino != m.Ino || !ownerIsOurs {
		return err
	}
	dir, err := fsx.OpenEntry(fsys, m.Path, st.Mode)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.SetAttrs(fsx.Attrs{Mode: st.Mode, UID: int(owner.UID), GID: int(owner.GID)})
}

// loosenModes gives directories the modes that the swaps need. These changes, and those of settleModes, are synced
// separately from the swaps: otherwise a power cut could leave a read-only directory in its slot, from where it could
// not be moved.
func (in *intent) loosenModes(fsys fsx.FS) error {
	for _, m := range in.Modes {
		if err := m.set(fsys, m.During); err != nil {
			return err
		}
	}
	return in.syncModes(fsys)
}

// settleModes gives each directory the mode and the owner that wanted picks, deepest first.
func (in *intent) settleModes(fsys fsx.FS, wanted func(dirMode) (fsx.Mode, fsx.Owner)) error {
	for _, m := range slices.Backward(in.Modes) {
		mode, owner := wanted(m)
		if err := errors.Join(m.setOwner(fsys, owner), m.set(fsys, mode)); err != nil {
			return err
		}
	}
	return in.syncModes(fsys)
}

func (in *intent) syncModes(fsys fsx.FS) error {
	set := syncSet{}
	for _, m := range in.Modes {
		set[m.Path] = true
	}
	return set.sync(fsys)
}
