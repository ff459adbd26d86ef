//go:build unix

package rollback

import (
	"errors"
	"maps"
	"slices"

	"github.com/ws/ws/internal/fsx"
)

// What a directory's owner needs in its mode.
const (
	search         = 0o100 // to pass through it
	writeAndSearch = 0o300 // to change its entries
	fullAccess     = 0o700 // to move it, and list it
)

// dirMode is a directory whose mode changes, for good or only to let swaps through.
type dirMode struct {
	Path               string
	Ino                uint64
	Old, During, Final fsx.Mode
}

func (m dirMode) old() fsx.Mode   { return m.Old }
func (m dirMode) final() fsx.Mode { return m.Final }

// planModes lists the directories whose mode the plan changes, and those that
// would stop a swap because their owner may not write to or enter them.
func (t *Transaction) planModes() error {
	modes := map[string]dirMode{}
	for _, op := range t.plan.Ops {
		if op.onlyMode() {
			if err := errors.Join(t.expect(op.Path, op.Old), t.statParents(op.Path)); err != nil {
				return err
			}
			modes[op.Path] = dirMode{op.Path, op.Old.Ino, op.Old.Mode, op.Old.Mode | fullAccess, op.New.Mode}
		}
	}
	open := func(path string, st fsx.Stat, need fsx.Mode) {
		_, planned := modes[path]
		inTheWay := st.IsDir() && st.Mode&need != need
		if !planned && inTheWay && int(st.UID) == self.uid {
			modes[path] = dirMode{path, st.Ino, st.Mode, st.Mode | fullAccess, st.Mode}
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
			modes[top.Path] = dirMode{top.Path, t.intent.Swaps[i].NewIno, mode | fullAccess, mode | fullAccess, mode}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(modes)) {
		t.intent.Modes = append(t.intent.Modes, modes[path])
	}
	return nil
}

// set changes the mode, unless the directory or its mode is no longer ours.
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

// openDirs lets swaps through. It and closeDirs are synced apart from the swaps:
// a read-only directory that a power cut left in its slot could not be moved out.
func (in *intent) openDirs(fsys fsx.FS) error {
	for _, m := range in.Modes {
		if err := m.set(fsys, m.During); err != nil {
			return err
		}
	}
	return in.syncModes(fsys)
}

func (in *intent) closeDirs(fsys fsx.FS, mode func(dirMode) fsx.Mode) error {
	for _, m := range slices.Backward(in.Modes) {
		if err := m.set(fsys, mode(m)); err != nil {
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
