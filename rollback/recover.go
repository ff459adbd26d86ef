//go:build linux

package rollback

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/journal"
	"golang.org/x/sys/unix"
)

// Recovery says what Recover could not take back.
type Recovery struct {
	Edited []string // changed since the crash, and left as they are
	Saved  string   // the directory that holds what they displaced
}

// Recover ends the pending transaction, whose directory is in parent: it tidies
// up after one that was committed, and takes back any other. A nil fs is the
// real disk.
func Recover(fsys fsx.FS, log *journal.Log, parent string, pending Pending) (result Recovery, err error) {
	if fsys == nil {
		fsys = fsx.Disk
	}
	dir := parent + "/" + pending.ID
	if pending.Intent != nil {
		if result.Edited, err = settle(fsys, log, dir, pending); err != nil {
			return result, err
		}
	}
	for _, stage := range text.Convert[string](pending.Stages) {
		// With an edit in the way, a slot may hold the only copy of something.
		if len(result.Edited) > 0 {
			result.Saved = stage
			continue
		}
		if err := fsx.RemoveAll(fsys, stage); err != nil {
			return result, err
		}
		if err := (syncSet{fsx.Parent(stage): true}).sync(fsys); err != nil {
			return result, err
		}
	}
	if pending.Committed {
		return result, log.Append(typeEnd, record{ID: pending.ID, Outcome: "applied"}.encode())
	}
	end := record{ID: pending.ID, Outcome: "taken back", Edited: text.Convert[text.Raw](result.Edited)}
	if err := log.Commit(typeEnd, end.encode()); err != nil {
		return result, err
	}
	if len(result.Edited) == 0 {
		return result, fsx.RemoveAll(fsys, dir)
	}
	if result.Saved == "" {
		result.Saved = dir + ".rescued"
	}
	return result, fsys.Rename(dir, dir+".rescued", 0)
}

// settle releases the locks, after taking back the swaps unless they were committed.
func settle(fsys fsx.FS, log *journal.Log, dir string, pending Pending) (edited []string, _ error) {
	// A killed process's records may be only in memory. Acting on one that a
	// power cut then takes away would leave swaps with nothing to explain them.
	if err := log.Sync(); err != nil {
		return nil, err
	}
	in, err := loadIntent(fsys, dir, pending.Intent)
	if err != nil {
		return nil, err
	}
	if pending.Committed {
		in.Swaps, in.Modes = nil, nil
	}
	for _, m := range in.Modes {
		if err := m.set(fsys, m.During); err != nil {
			return nil, err
		}
	}
	for _, s := range slices.Backward(in.Swaps) {
		if reverted, err := s.revert(fsys); err != nil {
			return nil, err
		} else if !reverted {
			edited = append(edited, s.Path)
		}
	}
	for _, lock := range in.Locks {
		st, err := fsys.Lstat(lock.Path)
		if err == nil && mark("", st) == lock.NewMark {
			err = fsys.Remove(lock.Path)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, m := range slices.Backward(in.Modes) {
		if err := m.set(fsys, m.Old); err != nil {
			return nil, err
		}
	}
	return edited, in.sync(fsys)
}

// revert takes back a swap if it was made. It reports false if somebody's later
// work is in the way.
func (s swap) revert(fsys fsx.FS) (bool, error) {
	if err := finishExchange(fsys, s.Slot, s.Path); err != nil {
		return blocked(err)
	}
	slot, err := fsys.Lstat(s.Slot)
	if err != nil {
		return false, err
	}
	if made := slot.Exists() == s.HadOld && (s.NewIno == 0 || slot.Ino != s.NewIno); !made {
		return true, nil
	}
	now, err := fsys.Lstat(s.Path)
	switch {
	case err != nil:
		return false, err
	case !now.Exists() && s.HadOld && !s.Transient:
		return blocked(move(fsys, s.Slot, s.Path))
	case !now.Exists():
		return true, nil
	}
	if found, err := treeMark(fsys, s.Path, "", now.Volume); err != nil || found != s.NewMark {
		return false, err
	}
	if s.HadOld {
		return true, exchange(fsys, s.Slot, s.Path)
	}
	return true, move(fsys, s.Path, s.Slot)
}

// blocked tells a path that is taken or gone from a failing disk.
func blocked(err error) (bool, error) {
	if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return false, nil
	}
	return err == nil, err
}
