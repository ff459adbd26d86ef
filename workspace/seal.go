//go:build linux

package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
)

// errBusy means that a run is being sealed, and asking again will do.
var errBusy = errors.New("busy")

// settled calls do, under the project's lock, when the workspace is either at
// rest or has a live sandbox. A run whose ws was killed is sealed first.
func (w *Workspace) settled(ctx context.Context, do func(l *ledger, h *head, running *sandbox.Sandbox) error) error {
	return w.project.retrying(ctx, func(l *ledger) error {
		running, err := w.settle(l)
		if err != nil {
			return err
		} else if running != nil {
			defer running.Close()
		}
		return do(l, l.Heads[w.name], running)
	})
}

// retrying is update, again and again while change returns errBusy.
func (p *Project) retrying(ctx context.Context, change func(*ledger) error) error {
	began, said := time.Now(), false
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := p.update(ctx, func(l *ledger) error {
			l.impatient = time.Since(began) > 200*time.Millisecond
			return change(l)
		})
		if err != errBusy {
			return err
		}
		if !said && time.Since(began) > longWait {
			said = true
			p.notify("waiting for a run that has ended to be sealed")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// atRest is settled for work that can't be done during a run. h is nil if there is no such workspace.
func (w *Workspace) atRest(ctx context.Context, do func(l *ledger, h *head) error) error {
	return w.settled(ctx, func(l *ledger, h *head, running *sandbox.Sandbox) error {
		if running != nil {
			return w.runningError(h)
		}
		return do(l, h)
	})
}

func (w *Workspace) runningError(h *head) error {
	return fault.New(fault.Running, "%s is still running in workspace %q", text.Command(text.Convert[string](h.Run.Argv)...), w.name).
		Next("wait for it, or stop it with: ws kill%s", w.flag())
}

// current returns the workspace's head, or nil, and whether a task is running.
func (w *Workspace) current(ctx context.Context) (found *head, isRunning bool, _ error) {
	p := w.project
	if !p.known() {
		return nil, false, nil
	}
	err := p.retrying(ctx, func(l *ledger) error {
		running, err := w.settle(l)
		found, isRunning = l.Heads[w.name], running != nil
		if running != nil {
			running.Close()
		}
		return err
	})
	// Until sealing starts to move them, the files of a run that has ended can be read where they are.
	if isSuspended(err) && found != nil && found.Run != nil && !fsx.Probe(p.store.Path(found.Run.ID)).Exists() {
		p.notify(err.Error() + "; " + fault.From(err).Hint)
		return found, true, nil
	}
	return found, isRunning, err
}

// busy is the error for a run whose sandbox is gone, and whose ws has not let go of it.
func (w *Workspace) busy(l *ledger, lock *fsx.Lock) error {
	if !l.impatient {
		return errBusy
	}
	if pid := lock.SuspendedHolder(); pid != 0 {
		return newSuspendedError(pid, fmt.Sprintf("a step of workspace %q that it has yet to seal", w.name))
	}
	return errBusy
}

// sealError is a dead run that can't be sealed.
type sealError struct{ error }

func (e sealError) Unwrap() error { return e.error }

func (w *Workspace) settle(l *ledger) (running *sandbox.Sandbox, _ error) {
	h, dir := l.Heads[w.name], w.live()+"/run"
	recorded := h != nil && h.Run != nil
	if !recorded && !fsx.Probe(dir).Exists() {
		return nil, nil
	}
	if err := fsx.MkdirAll(fsx.Disk, w.live()); err != nil {
		return nil, err
	}
	lock, err := fsx.OpenLock(w.live() + "/lock")
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	if !lock.Try() {
		if running, err = sandbox.Connect(dir + "/control"); err != nil {
			return nil, w.busy(l, lock)
		} else if !recorded {
			running.Close()
			return nil, w.busy(l, lock)
		}
		return running, nil
	}
	if !recorded {
		// Either tidying up was cut short, or a power cut took the run's record.
		// Then nothing says what the upper directories hold, and they must not pass for the next run's.
		kept := w.project.store.Dir + "/undo/" + overlay.NewID() + ".unrecorded"
		if w.holdsChanges() && fsx.Disk.Rename(w.live()+"/keep", kept, 0) == nil {
			w.project.notify(fmt.Sprintf("a run in workspace %q was cut off before it was recorded; the files it left are under %s", w.name, kept))
		}
		return nil, l.trash(dir)
	}
	torn := h.Boot.differs(w.project.boot())
	layer, entries, err := w.seal(h, w.scanner(h), torn)
	if err == nil {
		err = w.recordStep(l, h, layer, entries)
	}
	if err != nil {
		return nil, sealError{fault.New(fault.Failed, "the last run in workspace %q can't be sealed: %w", w.name, err).
			Next("remove the cause and try again, or drop the workspace with: ws discard --purge%s", w.flag())}
	}
	if torn && layer.ID != "" {
		w.project.notify(fmt.Sprintf("the machine went down during step %d of workspace %q; its files may be incomplete, and will not be applied", h.Step+1, w.name))
	}
	return nil, l.trash(dir)
}

// holdsChanges reports whether any upper directory has more than caches in it.
func (w *Workspace) holdsChanges() (found bool) {
	caches := policy.Caches("")
	uppers, _ := fsx.List(w.live() + "/keep")
	for _, upper := range uppers {
		dir := w.live() + "/keep/" + upper.Name
		_ = fsx.Walk(dir, func(path string, st fsx.Stat) bool {
			cache := slices.Contains(caches, path[len(dir):])
			found = found || !cache && !fsx.HoldsAny(path[len(dir):], caches)
			return !cache && !found
		})
	}
	return found
}

// boot tells whether the page cache that held a run's files has been lost since.
type boot struct {
	ID        string `json:"id"`
	Namespace string `json:"ns"`
	Mount     uint64 `json:"mount"`
}

func (p *Project) boot() boot {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/mnt")
	return boot{string(id[:min(len(id), 8)]), namespace, fsx.MountID(p.store.Dir)}
}

func (b boot) differs(now boot) bool {
	return b.ID != now.ID || b.Namespace == now.Namespace && b.Mount != now.Mount
}

// scanner returns a Scanner for the run in h.
func (w *Workspace) scanner(h *head) *overlay.Scanner {
	p, r := w.project, h.Run
	// A ws run by the task keeps its own state where ours is hidden.
	s := &overlay.Scanner{Store: p.store, Stack: h.Stack, Start: r.Start, Hidden: text.Convert[string](r.Hidden), Scratch: []string{p.state}}
	if r.Home != "" {
		s.Scratch = append(s.Scratch, slices.DeleteFunc(policy.Caches(string(r.Home)), func(path string) bool { return path == p.root })...)
	}
	for _, root := range r.Roots {
		s.Roots = append(s.Roots, overlay.Root{Path: string(root.Path), Upper: w.live() + "/" + string(root.Upper), Copied: root.Copied, Empty: root.Empty, Mode: root.Mode})
		if root.Scratch {
			s.Scratch = append(s.Scratch, string(root.Path))
		}
	}
	return s
}

func (w *Workspace) seal(h *head, s *overlay.Scanner, torn bool) (overlay.Layer, []overlay.Entry, error) {
	if err := sandbox.FinishLift(w.live() + "/run/control"); err != nil {
		return overlay.Layer{}, nil, err
	}
	s.Seen, s.Progress = w.loadSeen(map[string]bool{}), w.project.progress("sealing the step")
	return s.Seal(h.Run.ID, func(entries, prior []overlay.Entry) []overlay.Entry {
		for i := 0; torn && i < len(entries); i++ {
			if entries[i].After.Mode.IsRegular() {
				entries[i].Flags |= overlay.Torn
			}
		}
		return w.project.repo().Annotate(entries, prior, s.AtStart)
	})
}

// recordStep ends the run in h.
func (w *Workspace) recordStep(l *ledger, h *head, layer overlay.Layer, entries []overlay.Entry) error {
	r := h.Run
	if r.Quiet && layer.ID == "" {
		return l.record(typeSet, event{Workspace: w.name, Head: h.with(h.Stack), Closed: h.Step == 0 && len(h.Stack) == 0})
	}
	if !r.Ended {
		r.ExitCode, r.Stopped = 137, "interrupted"
	}
	stack := h.Stack
	if layer.ID != "" {
		stack = append(slices.Clip(stack), layer)
	}
	return l.record(typeStep, w.stepEvent(l, h, stack, step{command: r.command, Layer: layer}, entries))
}

// stepEvent makes the checkpoint that follows h. It must be the next record.
func (w *Workspace) stepEvent(l *ledger, h *head, stack overlay.Stack, s step, entries []overlay.Entry) event {
	next := h.with(stack)
	s.Parent, next.Tip, next.Step, next.Exit = next.Tip, l.next(), next.Step+1, s.ExitCode
	e := event{Workspace: w.name, Head: next, Step: &s}
	var changed []string
	for i := range entries {
		if entry := &entries[i]; !entry.Unchanged() && !entry.After.Mode.IsDir() && entry.Flags&overlay.Virtual == 0 {
			changed = append(changed, entry.Path)
		}
	}
	e.summarize(w.project.root, changed)
	return e
}

// ownCommand describes a step that ws makes by itself.
func ownCommand(verb string) command {
	return command{Argv: []text.Raw{"ws", text.Raw(verb)}, UID: os.Getuid(), Started: time.Now().UTC()}
}
