//go:build unix

package rollback

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/journal"
	"golang.org/x/sys/unix"
)

type transaction struct {
	Plan
	fs      fsx.FS
	log     *journal.Log
	groups  []group
	dirs    map[string]fsx.Stat   // the real directories above the ops
	stages  map[fsx.Volume]string // where to stage for each filesystem
	pending Pending
	intent  intent
	done    atomic.Int64
}

// Apply carries out plan. On success the change is durable. On failure nothing
// has changed, or the error says what has, or that the next Recover will see to it.
// A nil fs is the real disk. The caller keeps other transactions out.
func Apply(ctx context.Context, fs FS, log *journal.Log, plan Plan) error {
	if fs == nil {
		fs = fsx.Disk
	}
	if len(plan.Note) > 0 && !json.Valid(plan.Note) {
		return errors.New("the plan's note is not JSON")
	}
	t := &transaction{Plan: plan, fs: fs, log: log, groups: groups(plan.Ops), dirs: map[string]fsx.Stat{}}
	t.pending.ID, t.intent.Mounts = fsx.Base(plan.Dir), map[string]string{}
	if err := t.begin(); err != nil {
		return err
	}
	err := t.prepare(ctx)
	if err == nil {
		err = t.swapAll(ctx)
	}
	if err == nil {
		err = log.Commit(TypeCommit, record{ID: t.pending.ID, Note: plan.Note}.encode())
	}
	if errors.Is(err, journal.ErrInDoubt) {
		return fmt.Errorf("%w; the next ws command will finish the change or take it back", err)
	}
	t.pending.Committed = err == nil
	// The cause is not wrapped below, since its type would say that nothing has changed.
	switch left, failed := Recover(fs, log, fsx.Parent(plan.Dir), t.pending); {
	case err == nil: // only tidying can have failed, and the next Recover tidies again
	case failed != nil:
		return fmt.Errorf("%v; then %w; the next ws command will finish taking the change back", err, failed)
	case len(left.Edited) > 0:
		return fmt.Errorf("%v; the change was taken back, except where you edited meanwhile: %s; what was there before is under %s",
			err, strings.Join(left.Edited, ", "), left.Saved)
	}
	return err
}

// begin picks a staging directory on each filesystem, and journals the choice
// before any of them exists.
func (t *transaction) begin() error {
	if err := fsx.MkdirAll(t.fs, t.Dir); err != nil {
		return err
	}
	own, err := t.fs.Lstat(t.Dir)
	if err != nil {
		return err
	}
	t.stages = map[fsx.Volume]string{own.Volume: t.Dir}
	paths := append([]string(nil), t.Locks...)
	for _, g := range t.groups {
		paths = append(paths, g.ops[0].Path)
	}
	for _, path := range paths {
		if err := t.statParents(path); err != nil {
			return err
		}
		dir := fsx.Parent(path)
		if volume := t.dirs[dir].Volume; t.stages[volume] == "" {
			for t.dirs[dir].Mode&0o300 != 0o300 && dir != "/" && t.dirs[fsx.Parent(dir)].Volume == volume {
				dir = fsx.Parent(dir)
			}
			t.stages[volume] = dir + "/.ws-stage-" + t.pending.ID
			t.pending.Stages = append(t.pending.Stages, text.Raw(t.stages[volume]))
			t.noteMount(t.stages[volume])
		}
	}
	begin := record{ID: t.pending.ID, Stages: t.pending.Stages}.encode()
	if len(t.pending.Stages) > 0 {
		return t.log.Commit(typeBegin, begin)
	}
	return t.log.Append(typeBegin, begin)
}

// noteMount records where the filesystem that holds stage is mounted.
func (t *transaction) noteMount(stage string) {
	for dir := fsx.Parent(stage); dir != "/"; dir = fsx.Parent(dir) {
		if t.volume(dir) != t.dirs[dir].Volume {
			t.intent.Mounts[stage] = dir
			return
		}
	}
}

func (t *transaction) statParents(path string) error {
	for dir := fsx.Parent(path); !t.dirs[dir].Exists(); dir = fsx.Parent(dir) {
		st, err := t.fs.Lstat(dir)
		if err != nil {
			return err
		} else if !st.IsDir() {
			return &ChangedError{dir}
		}
		t.dirs[dir] = st
	}
	return nil
}

func (t *transaction) volume(path string) fsx.Volume { return t.dirs[fsx.Parent(path)].Volume }

func (t *transaction) tick() {
	if t.Progress != nil {
		t.Progress(int(t.done.Add(1)), len(t.Ops)+len(t.groups))
	}
}

func (t *transaction) swapAll(ctx context.Context) error {
	if err := t.intent.openDirs(t.fs); err != nil {
		return err
	}
	for _, lock := range t.intent.Locks {
		if err := move(t.fs, lock.Slot, lock.Path); errors.Is(err, unix.EEXIST) {
			return &LockedError{lock.Path}
		} else if err != nil {
			return err
		}
	}
	for path, want := range t.Unchanged {
		if err := t.expect(path, want); err != nil {
			return err
		}
	}
	// Swaps don't depend on each other, but each phase waits for the one before.
	for start, end := 0, 0; start < len(t.groups); start = end {
		for end < len(t.groups) && t.groups[end].ops[0].phase() == t.groups[start].ops[0].phase() {
			end++
		}
		if err := fsx.Parallel(end-start, func(i int) error {
			defer t.tick()
			if err := ctx.Err(); err != nil {
				return err
			}
			return t.swap(t.groups[start+i], t.intent.Swaps[start+i])
		}); err != nil {
			return err
		}
	}
	if err := t.intent.sync(t.fs); err != nil {
		return err
	}
	return t.intent.closeDirs(t.fs, dirMode.final)
}

func (t *transaction) expect(path string, want fsx.Stat) error {
	now, err := t.fs.Lstat(path)
	// Moving one name of a file changes the ctime of its others, so that is left out.
	if err == nil && mark("", now) != mark("", want) {
		return &ChangedError{path}
	}
	return err
}

func (t *transaction) swap(g group, s swap) (err error) {
	switch {
	case !s.HadOld:
		err = move(t.fs, s.Slot, s.Path)
	case s.NewIno == 0:
		err = move(t.fs, s.Path, s.Slot)
	default:
		// Looking first spares a file that is being edited a trip out and back.
		if err = t.expect(s.Path, g.ops[0].Old); err == nil {
			err = exchange(t.fs, s.Slot, s.Path)
		}
	}
	if errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
		return &ChangedError{s.Path}
	}
	if err != nil || !s.HadOld {
		return err
	}
	displaced, err := treeMark(t.fs, s.Slot, "", t.volume(s.Path))
	if err == nil && displaced != g.oldMark() {
		return &ChangedError{s.Path}
	}
	return err
}
