package control

import (
	"context"
	"fmt"
	"time"

	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Terminate is Kill, after SIGTERM and up to grace for the processes to end by themselves.
func Terminate(ctx context.Context, w project.Workspace, grace time.Duration) (killed bool, _ error) {
	s := w.Project.Store
	if grace <= 0 || !s.Known() {
		return Kill(ctx, w)
	}
	var box sandbox.Sandbox
	var victim string // the run's ID
	var unrecorded error
	waiting, cancel := context.WithTimeout(ctx, KillPatience)
	defer cancel()
	err := WithSettled(waiting, w, func(now Found) (err error) {
		if now.Running == nil {
			return nil
		}
		// The wait needs a hold of its own: keeping the turn would keep out a ws kill that is in more of a hurry.
		box, err = Attach(w, now.Head.Run)
		if err != nil {
			return ErrBusy // it is ending
		}
		victim = now.Head.Run.ID
		unrecorded = s.Record(waiting, store.Killed{Workspace: w.Name})
		return nil
	})
	if victim == "" {
		return false, err
	}
	_ = box.Terminate(ctx, stopKilled, grace) // whatever that leaves, killRun ends
	box.Close()
	killed, err = killRun(ctx, w, victim)
	if err == nil && unrecorded != nil {
		err = fmt.Errorf("the task was stopped, but: %w", unrecorded)
	}
	return killed, err
}
