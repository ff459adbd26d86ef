package rollback

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/journal"
)

// Transaction carries out one Plan. Call Begin, then Stage, and then Commit or Abort. Staging is the slow part and does
// not use the log, so the caller may let other processes write to the log meanwhile.
type Transaction struct {
	plan    Plan
	fs      fsx.FS
	groups  []group
	dirs    map[string]fsx.Stat   // the real directories above the ops
	stages  map[fsx.Volume]string // where to stage for each filesystem
	pending Pending
	intent  intent
	done    atomic.Int64
}

// Begin starts a transaction, and records that in the log. Until the transaction ends, the caller must keep other
// transactions, and Recover, from running.
func Begin(fs fsx.FS, log *journal.Log, plan Plan) (*Transaction, error) {
	if len(plan.Note) > 0 && !json.Valid(plan.Note) {
		return nil, errors.New("the plan's note is not JSON")
	}
	t := &Transaction{plan: plan, fs: fs, groups: groups(plan.Ops), dirs: map[string]fsx.Stat{}}
	t.pending.ID = fsx.Base(plan.Dir)
	t.intent.Mounts = map[string]string{}
	if err := t.chooseStages(); err != nil {
		return nil, err
	}
	// Staging outside the state must be known to the journal before any of it exists.
	write := log.Append
	if len(t.pending.Stages) > 0 {
		write = log.Commit
	}
	if err := write(typeBegin, record{ID: t.pending.ID, Stages: t.pending.Stages}.encode()); err != nil {
		return nil, err
	}
	return t, nil
}

// Commit makes a staged transaction take effect. On success the change is durable. On failure nothing has changed,
// unless the error says what has, or says that the next Recover will finish the work.
func (t *Transaction) Commit(ctx context.Context, log *journal.Log) error {
	err := log.Commit(typeIntent, record{ID: t.pending.ID, Intent: t.pending.Intent}.encode())
	if err == nil {
		err = t.swapAll(ctx)
	}
	if err == nil {
		err = log.Commit(TypeCommit, record{ID: t.pending.ID, Note: t.plan.Note}.encode())
	}
	if errors.Is(err, journal.ErrInDoubt) {
		return fmt.Errorf("%w; the next ws command will finish the change or take it back", err)
	}
	if err != nil {
		return t.Abort(log, err)
	}
	t.pending.Committed = true
	_ = t.tidy(log) // if this fails, the next Recover tidies up
	return nil
}

// tidy does the work of Recover for a transaction that has just been committed. It uses the intent in memory, since the
// stored intent can be large.
func (t *Transaction) tidy(log *journal.Log) error {
	r := &recovery{Pending: t.pending, fs: t.fs, log: log, dir: t.plan.Dir}
	if err := r.checkMounted(t.intent.Mounts); err != nil {
		return err
	}
	return r.conclude(t.intent)
}

// Abort takes back a transaction that was not committed. It returns the error to report: cause itself if nothing has
// changed, and otherwise an error that also says what is left.
func (t *Transaction) Abort(log *journal.Log, cause error) error {
	left, err := Recover(t.fs, log, fsx.Parent(t.plan.Dir), t.pending)
	// The cause is not wrapped, since its type would say that nothing has changed.
	if err != nil {
		return fmt.Errorf("%v; then %w; the next ws command will finish taking the change back", cause, err)
	}
	if len(left.Edited) > 0 {
		return fmt.Errorf("%v; the change was taken back, except where you edited meanwhile: %s; "+
			"what was there before is under %s", cause, strings.Join(left.Edited, ", "), left.Saved)
	}
	return cause
}

// chooseStages picks a staging directory on each filesystem.
func (t *Transaction) chooseStages() error {
	if err := fsx.MkdirAll(t.fs, t.plan.Dir); err != nil {
		return err
	}
	own, err := t.fs.Lstat(t.plan.Dir)
	if err != nil {
		return err
	}
	t.stages = map[fsx.Volume]string{own.Volume: t.plan.Dir}
	paths := append([]string(nil), t.plan.Locks...)
	for _, g := range t.groups {
		paths = append(paths, g.ops[0].Path)
	}
	for _, path := range paths {
		if err := t.statParents(path); err != nil {
			return err
		}
		dir := fsx.Parent(path)
		if volume := t.dirs[dir].Volume; t.stages[volume] == "" {
			stage := t.writableAbove(dir) + "/.ws-stage-" + t.pending.ID
			t.stages[volume] = stage
			t.pending.Stages = append(t.pending.Stages, text.Raw(stage))
			t.noteMount(stage)
		}
	}
	return nil
}

// writableAbove returns the nearest writable directory from dir up, or else the top of its filesystem.
func (t *Transaction) writableAbove(dir string) string {
	volume := t.dirs[dir].Volume
	for t.dirs[dir].Mode&writeAndSearch != writeAndSearch && dir != "/" && t.volume(dir) == volume {
		dir = fsx.Parent(dir)
	}
	return dir
}

// noteMount records where the filesystem that holds stage is mounted.
func (t *Transaction) noteMount(stage string) {
	for dir := fsx.Parent(stage); dir != "/"; dir = fsx.Parent(dir) {
		if t.volume(dir) != t.dirs[dir].Volume {
			t.intent.Mounts[stage] = dir
			return
		}
	}
}

func (t *Transaction) statParents(path string) error {
	for dir := fsx.Parent(path); !t.dirs[dir].Exists(); dir = fsx.Parent(dir) {
		st, err := t.fs.Lstat(dir)
		if err != nil {
			return err
		}
		if !st.IsDir() {
			return &ChangedError{dir}
		}
		t.dirs[dir] = st
	}
	return nil
}

func (t *Transaction) volume(path string) fsx.Volume { return t.dirs[fsx.Parent(path)].Volume }

func (t *Transaction) reportProgress() {
	if t.plan.Progress != nil {
		t.plan.Progress(int(t.done.Add(1)), len(t.plan.Ops)+len(t.groups))
	}
}

func (t *Transaction) swapAll(ctx context.Context) error {
	if err := t.intent.loosenModes(t.fs); err != nil {
		return err
	}
	for _, lock := range t.intent.Locks {
		err := move(t.fs, lock.Slot, lock.Path)
		if errors.Is(err, unix.EEXIST) {
			return &LockedError{lock.Path}
		}
		if err != nil {
			return err
		}
	}
	for path, want := range t.plan.Unchanged {
		if err := t.expect(path, want); err != nil {
			return err
		}
	}
	if err := t.swapPhases(ctx); err != nil {
		return err
	}
	if err := t.intent.sync(t.fs); err != nil {
		return err
	}
	return t.intent.settleModes(t.fs, dirMode.final)
}

// swapPhases makes the swaps. They don't depend on each other, but each phase waits for the one before.
func (t *Transaction) swapPhases(ctx context.Context) error {
	for start := 0; start < len(t.groups); {
		phase := t.groups[start].ops[0].phase()
		end := start
		for end < len(t.groups) && t.groups[end].ops[0].phase() == phase {
			end++
		}
		groups := t.groups[start:end]
		swaps := t.intent.Swaps[start:end]
		err := fsx.Parallel(len(groups), func(i int) error {
			defer t.reportProgress()
			if err := ctx.Err(); err != nil {
				return err
			}
			return t.swap(groups[i], swaps[i])
		})
		if err != nil {
			return err
		}
		start = end
	}
	return nil
}

// expect returns a ChangedError unless the entry at path is still the one that want describes.
func (t *Transaction) expect(path string, want fsx.Stat) error {
	now, err := t.fs.Lstat(path)
	if err != nil {
		return err
	}
	// Only the ctime tells of an edit that keeps the size and mtime. But moving one name of a file changes the ctime of
	// its others, so it counts only for a file with one name.
	isTouched := now.IsRegular() && now.Links == 1 && want.Links == 1 && now.Ctime != want.Ctime
	if isTouched || fingerprint("", now) != fingerprint("", want) {
		return &ChangedError{path}
	}
	return nil
}

// expectAll is expect for each regular file that a swap is about to displace.
func (t *Transaction) expectAll(g group) error {
	for _, op := range g.ops {
		if !op.Old.IsRegular() {
			continue
		}
		if err := t.expect(op.Path, op.Old); err != nil {
			return err
		}
	}
	return nil
}

// checkDisplaced fails unless what a swap has displaced is what the plan expected, and will stay so. No process can
// open a displaced file by its old path any more, so a file that has no writer now has had its last write there.
func (t *Transaction) checkDisplaced(g group, s swap) error {
	var last fsx.Stat
	for _, op := range g.ops {
		if !op.Old.IsRegular() || t.plan.HasWriter == nil {
			continue
		}
		var isBusy bool
		if last, isBusy = t.lookForWriter(s.Slot + op.Path[len(s.Path):]); isBusy {
			return &BusyError{op.Path}
		}
	}
	if len(g.ops) == 1 && last.IsRegular() && fingerprint("", last) == g.oldFingerprint() {
		return nil // a single file need not be looked up again
	}
	displaced, err := treeFingerprint(t.fs, s.Slot, "", t.volume(s.Path))
	if err == nil && displaced != g.oldFingerprint() {
		return &ChangedError{s.Path}
	}
	return err
}

// lookForWriter reports whether a file is known to have a writer. after is the file's metadata from after that test, or
// zero if the file can't be opened.
func (t *Transaction) lookForWriter(path string) (after fsx.Stat, isBusy bool) {
	file, err := t.fs.Open(path, unix.O_RDONLY)
	if err != nil {
		return after, false
	}
	defer file.Close()
	isBusy = t.plan.HasWriter(file)
	after, _ = file.Stat()
	return after, isBusy
}

func (t *Transaction) swap(g group, s swap) error {
	// Looking first also spares a file that is being edited a trip out and back.
	err := t.expectAll(g)
	switch {
	case err != nil:
	case !s.HadOld:
		err = move(t.fs, s.Slot, s.Path)
	case s.NewIno == 0:
		err = move(t.fs, s.Path, s.Slot)
	default:
		err = exchange(t.fs, s.Slot, s.Path)
	}
	takenOrGone := errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOENT)
	parentReplaced := errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR)
	if takenOrGone || parentReplaced {
		return &ChangedError{s.Path}
	}
	if err != nil || !s.HadOld {
		return err
	}
	return t.checkDisplaced(g, s)
}
