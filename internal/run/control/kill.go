package control

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Task describes a running sandbox.
type Task struct {
	Workspace string
	Command   store.Command // the agent, or else the oldest command that still runs
	Usage     store.Usage
	Ports     []sandbox.Port // the ports that any of its commands publishes
	Activity  Activity
}

// Tasks lists the sandboxes that are running in a project. An idle warm sandbox does not count.
func Tasks(ctx context.Context, p *project.Project) (tasks []Task, _ error) {
	state, err := p.Store.Current(ctx)
	for _, name := range state.Names() {
		w, run := project.Workspace{Project: p, Name: name}, state.Head(name).Run
		if run == nil || IsIdle(w, state.Head(name)) {
			continue
		}
		box, err := attach(w, run)
		if err != nil {
			continue // the sandbox has ended
		}
		usage, err := box.Query()
		var ports []sandbox.Port
		if err == nil {
			ports, err = box.Published()
		}
		box.Close()
		if err == nil || err == sandbox.ErrNoAnswer {
			m := lead(liveMembers(w), run)
			activity := activityOf(w, m, state.Requests(name))
			tasks = append(tasks, Task{name, m.Command, store.Usage(usage), ports, activity})
		}
	}
	return tasks, err
}

// killPatience bounds the wait for the workspace lock, and for the step to be sealed.
const killPatience = 5 * time.Second

// Kill stops every process in the workspace, and reports whether there were any.
// It returns when their changes are sealed.
func Kill(ctx context.Context, w project.Workspace) (killed bool, _ error) {
	return killRun(ctx, w, "")
}

// killRun is Kill for the run whose ID is victim, and whose kill is already recorded. If victim is "", killRun stops
// whichever run there is, and records the kill.
func killRun(ctx context.Context, w project.Workspace, victim string) (killed bool, _ error) {
	s := w.Project.Store
	if !s.Known() {
		return false, nil
	}
	waiting, cancel := context.WithTimeout(ctx, killPatience)
	defer cancel()
	err := WithSettled(waiting, w, func(now Settled) error {
		if now.Running == nil || victim != "" && victim != now.Head.Run.ID {
			return nil
		}
		var err error
		if victim == "" {
			victim = now.Head.Run.ID
			err = s.Record(waiting, store.Killed{Workspace: w.Name}) // first, so that the kill precedes the step
		}
		_ = now.Running.Kill(sandbox.StopKilled) // the sandbox may be ending by itself
		if err != nil {
			return fmt.Errorf("the task was stopped, but: %w", err)
		}
		return ErrBusy
	})
	gaveUp := store.IsSuspended(err) || errors.Is(err, context.DeadlineExceeded)
	if victim != "" && gaveUp && ctx.Err() == nil {
		return true, nil // the run's ws is suspended, and will seal the step when it is resumed
	}
	return victim != "", err
}

// KilledStatus is the exit status of a command that ended by SIGKILL.
const KilledStatus = 128 + int(syscall.SIGKILL)

// Terminate is Kill, but first sends SIGTERM, and gives the processes up to grace to end by themselves.
func Terminate(ctx context.Context, w project.Workspace, grace time.Duration) (killed bool, _ error) {
	s := w.Project.Store
	if grace <= 0 || !s.Known() {
		return Kill(ctx, w)
	}
	var box sandbox.Sandbox
	var victim string // the run's ID
	var unrecorded error
	waiting, cancel := context.WithTimeout(ctx, killPatience)
	defer cancel()
	err := WithSettled(waiting, w, func(now Settled) (err error) {
		if now.Running == nil {
			return nil
		}
		// The wait gets a connection of its own, since holding the workspace lock meanwhile would keep out a ws kill.
		box, err = attach(w, now.Head.Run)
		if err != nil {
			return ErrBusy // the sandbox is ending
		}
		victim = now.Head.Run.ID
		unrecorded = s.Record(waiting, store.Killed{Workspace: w.Name})
		return nil
	})
	if victim == "" {
		return false, err
	}
	_ = box.Terminate(ctx, sandbox.StopKilled, grace) // killRun ends whatever is left
	box.Close()
	killed, err = killRun(ctx, w, victim)
	if err == nil && unrecorded != nil {
		err = fmt.Errorf("the task was stopped, but: %w", unrecorded)
	}
	return killed, err
}
