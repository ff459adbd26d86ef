package rollback

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/journal"
)

// rescued is the suffix of a transaction's directory that only the user may delete.
const rescued = ".rescued"

// Recovery says what Recover could not take back.
type Recovery struct {
	Edited []string // the paths that were edited since the crash, and are left as they are
	Saved  string   // the directory that holds what was at those paths before the transaction
}

// recovery holds the state of one call of Recover.
type recovery struct {
	Pending
	Recovery
	fs  fsx.FS
	log *journal.Log
	dir string
}

// Recover ends the pending transaction, whose directory is in parent. It tidies up after a transaction that was
// committed, and takes back any other.
func Recover(fsys fsx.FS, log *journal.Log, parent string, pending Pending) (Recovery, error) {
	r := &recovery{Pending: pending, fs: fsys, log: log, dir: parent + "/" + pending.ID}
	in, err := r.load()
	if errors.Is(err, errIntentLost) && !r.Committed {
		return Recovery{}, r.giveUp()
	}
	if err != nil && !errors.Is(err, errIntentLost) {
		return Recovery{}, err
	}
	err = r.conclude(in)
	return r.Recovery, err
}

// conclude settles the swaps, and ends the transaction.
func (r *recovery) conclude(in intent) error {
	if err := r.settle(in); err != nil {
		return err
	}
	return r.end()
}

// load returns the intent, which is empty if the transaction never got as far as swapping.
func (r *recovery) load() (in intent, err error) {
	if r.Intent == nil {
		return in, nil
	}
	// A killed process's records may be only in memory. Acting on one that a
	// power cut then takes away would leave swaps with nothing to explain them.
	if err := r.log.Sync(); err != nil {
		return in, err
	}
	if !r.Committed {
		// An earlier recovery may have got as far as setting the directory aside.
		if err := r.fs.Rename(r.dir+rescued, r.dir, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return in, err
		}
	}
	in, err = loadIntent(r.fs, r.dir, r.Intent)
	if err != nil {
		return in, err
	}
	return in, r.checkMounted(in.Mounts)
}

// checkMounted fails if a staging directory's filesystem is not mounted. Its slots would look empty, as if there were
// nothing to take back.
func (r *recovery) checkMounted(mounts map[string]string) error {
	for stage, mount := range mounts {
		st, stageErr := r.fs.Lstat(stage)
		top, topErr := r.fs.Lstat(mount)
		above, aboveErr := r.fs.Lstat(fsx.Parent(mount))
		if err := errors.Join(stageErr, topErr, aboveErr); err != nil {
			return err
		}
		mounted := top.Exists() && top.Volume != above.Volume
		if !st.Exists() && !mounted {
			return fmt.Errorf("%s is not mounted; mount it, or if it is gone for good, delete %s/intent", mount, r.dir)
		}
	}
	return nil
}

// settle removes locks and staging, after taking back the swaps unless they were committed.
func (r *recovery) settle(in intent) error {
	stages := text.Convert[string](r.Stages)
	final := dirMode.old
	if r.Committed {
		leftovers := slices.Clone(stages)
		for _, lock := range in.Locks {
			leftovers = append(leftovers, lock.Path)
		}
		in.Swaps = nil
		final = dirMode.final
		in.Modes = slices.DeleteFunc(in.Modes, func(m dirMode) bool {
			return m.Final&writeAndSearch == writeAndSearch || !fsx.HoldsAny(m.Path, leftovers)
		})
	}
	if err := in.loosenModes(r.fs); err != nil {
		return err
	}
	stuck, err := r.revertAll(in.Swaps)
	if err != nil {
		return err
	}
	for _, lock := range in.Locks {
		if err := lock.release(r.fs); err != nil {
			return err
		}
	}
	if err := in.sync(r.fs); err != nil {
		return err
	}
	for _, stage := range stages {
		if err := r.removeStage(stage, fsx.HoldsAny(stage, stuck)); err != nil {
			return err
		}
	}
	return in.settleModes(r.fs, final)
}

// revertAll takes back swaps, the last first. It returns the slots that may hold the only copy of something.
func (r *recovery) revertAll(swaps []swap) (stuck []string, _ error) {
	for _, s := range slices.Backward(swaps) {
		reverted, err := s.revert(r.fs)
		if err != nil {
			return nil, err
		}
		if reverted {
			continue
		}
		r.Edited = append(r.Edited, s.Path)
		if s.HadOld {
			stuck = append(stuck, s.Slot)
		}
	}
	return stuck, nil
}

func (r *recovery) removeStage(stage string, keep bool) error {
	// Look first: a read-only filesystem refuses to remove even what is not there.
	st, err := r.fs.Lstat(stage)
	switch {
	case err != nil:
		return err
	case st.Exists() && keep:
		r.Saved = stage
	case st.Exists():
		if err := fsx.RemoveAll(r.fs, stage); err != nil {
			return err
		}
	}
	return syncSet{fsx.Parent(stage): true}.sync(r.fs)
}

func (r *recovery) end() error {
	if r.Committed {
		return r.log.Append(typeEnd, record{ID: r.ID, Outcome: "applied"}.encode())
	}
	end := record{ID: r.ID, Outcome: "taken back", Edited: text.Convert[text.Raw](r.Edited)}
	if len(r.Edited) > 0 {
		return r.rescue(end)
	}
	err := r.log.Commit(typeEnd, end.encode())
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		if roomErr := r.makeRoom(); roomErr == nil {
			err = r.log.Commit(typeEnd, end.encode())
		}
	}
	if err != nil {
		return err
	}
	return fsx.RemoveAll(r.fs, r.dir)
}

// makeRoom deletes what was staged, which may be what filled the disk. The intent stays, because recovery needs it
// until the end record is written.
func (r *recovery) makeRoom() error {
	names, err := r.fs.ReadDir(r.dir)
	for _, name := range names {
		if name != "intent" {
			err = errors.Join(err, fsx.RemoveAll(r.fs, r.dir+"/"+name))
		}
	}
	return err
}

// rescue renames the transaction's directory, and then writes the end record. In the other order, the caller's garbage
// collector could delete the directory.
func (r *recovery) rescue(end record) error {
	if r.Saved == "" {
		r.Saved = r.dir + rescued
	}
	if err := r.fs.Rename(r.dir, r.dir+rescued, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := fsx.Sync(r.fs, fsx.Parent(r.dir)); err != nil {
		return err
	}
	return r.log.Commit(typeEnd, end.encode())
}

// giveUp ends a transaction that can never be taken back, so that it is reported only once.
func (r *recovery) giveUp() error {
	if err := r.rescue(record{ID: r.ID, Outcome: "unknown"}); err != nil {
		return err
	}
	return fmt.Errorf("%w, so the change may be partly made; "+
		"check the project, and look in %s for what was displaced", errIntentLost, r.Saved)
}
