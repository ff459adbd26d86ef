package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/ops/attempts"
	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/registry"
	"github.com/ws/ws/internal/remote/artifact"
	"github.com/ws/ws/internal/remote/handoff"
	"github.com/ws/ws/internal/remote/kube"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

const (
	ownFailure = 125 // the exit status of an attempt that gave no result
	// mostFailures is how many polls in a row may fail before Collect gives up.
	mostFailures = 5
	// pullPatience is how long to wait for a pod that its node can't start. The node tries again by itself, and the
	// registry may only have been busy.
	pullPatience = time.Minute
)

// Collect waits for every attempt to end, adds each result to its fork, and then deletes the Job. It calls changed with
// the progress of all attempts after each poll.
func (r *Record) Collect(ctx context.Context, changed func([]attempts.Attempt)) error {
	failures := 0
	// Each poll lists every pod, so a large Job is polled less often.
	pause := time.Second + time.Duration(len(r.Attempts))*10*time.Millisecond
	for {
		err := r.withLock(ctx, func() error { return r.poll(ctx, "") })
		changed(r.Progress())
		if err == nil && r.isOver() {
			return nil
		}
		failures++
		if err == nil {
			failures = 0
		}
		if failures == mostFailures || ctx.Err() != nil {
			return fault.New(fault.Failed, "the Job %s is not collected yet: %w", r.Name, cmp.Or(ctx.Err(), err)).
				Next("go on with ws pull --kube, or end it with ws kill%s", r.parent().Flag())
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// Kill collects the attempts that have ended, marks the others as killed, and deletes the Job.
func (r *Record) Kill(ctx context.Context) error {
	return r.withLock(ctx, func() error { return r.poll(ctx, "it was killed") })
}

func (r *Record) parent() project.Workspace {
	return project.Workspace{Project: r.project, Name: r.Workspace}
}

func (r *Record) isOver() bool {
	return !slices.ContainsFunc(r.Attempts, func(a attempt) bool { return a.State != attempts.Ended })
}

// poll asks the cluster about the Job once, collects the attempts that have ended, and updates the record. If giveUp is
// not "", every other attempt ends too, with giveUp as the reason.
func (r *Record) poll(ctx context.Context, giveUp string) error {
	err := r.load()
	if errors.Is(err, fs.ErrNotExist) {
		return errors.Join(r.readEndings(ctx), r.remove()) // another ws has finished with it
	}
	if err != nil {
		return err
	}
	all := make([]kube.Progress, len(r.Attempts))
	if r.MayExist {
		all, err = r.Cluster.Poll(ctx, r.Name, len(r.Attempts))
	} else {
		giveUp = "ws was stopped before it made the Job"
	}
	if err != nil {
		return err
	}
	if giveUp == "" {
		giveUp = r.whyStalled(ctx, all)
	}
	isRunning := func(p kube.Progress) bool { return p.Stage == kube.Running }
	if r.lastBusy.IsZero() || slices.ContainsFunc(all, isRunning) {
		r.lastBusy = time.Now()
	}
	before := r.Progress()
	for i, now := range all {
		if r.Attempts[i].State != attempts.Ended {
			err = errors.Join(err, r.advance(ctx, i, now, giveUp))
		}
	}
	if !slices.Equal(before, r.Progress()) {
		err = errors.Join(err, r.save())
	}
	if r.MayExist && (r.isOver() || giveUp != "") {
		err = errors.Join(err, r.Cluster.Delete(ctx, r.Name))
	}
	if err != nil || !r.isOver() {
		return err
	}
	return r.remove()
}

// readEndings fills in the attempts' exit statuses from their workspaces, after another ws has collected them.
func (r *Record) readEndings(ctx context.Context) error {
	state, err := r.project.Store.Current(ctx)
	if err != nil {
		return err
	}
	for i := range r.Attempts {
		a := &r.Attempts[i]
		if a.State == attempts.Ended {
			continue
		}
		a.Attempt = attempts.Attempt{Workspace: a.Workspace, State: attempts.Ended, ExitCode: ownFailure}
		if h := state.Head(a.Workspace); h != nil {
			a.ExitCode = h.Exit
		}
	}
	return nil
}

func (r *Record) isOutOfPatience(since time.Time) bool {
	return r.Patience > 0 && time.Since(since) > r.Patience
}

// whyStalled returns the reason to give up on a Job that has made no pod, and never can or is out of patience. It
// returns "" if the Job has made a pod, or still has time.
func (r *Record) whyStalled(ctx context.Context, all []kube.Progress) string {
	hasBegun := slices.ContainsFunc(all, func(p kube.Progress) bool { return p.Stage != kube.NoPod })
	if hasBegun {
		return ""
	}
	why := cmp.Or(r.Cluster.WhyNoPods(ctx, r.Name), "it gives no reason")
	switch {
	case strings.Contains(why, "must specify limits."): // a quota's refusal, which no wait would change
		return "the cluster made no pod for it, and its quota needs --cpus or --memory: " + why
	case r.isOutOfPatience(all[0].Since):
		return "the cluster made no pod for it: " + why
	}
	return ""
}

// hasWaitedTooLong reports whether to give up on a pod that has not started. While other pods run, an unscheduled pod
// may only be waiting for room, so its time does not count.
func (r *Record) hasWaitedTooLong(a *attempt, now kube.Progress) bool {
	if now.Stage != kube.Stuck {
		a.stuckSince = time.Time{}
		return now.Stage == kube.Unplaced && r.isOutOfPatience(now.Since) && r.isOutOfPatience(r.lastBusy)
	}
	if a.stuckSince.IsZero() {
		a.stuckSince = time.Now()
	}
	return time.Since(a.stuckSince) > pullPatience || r.isOutOfPatience(a.stuckSince)
}

func (r *Record) advance(ctx context.Context, i int, now kube.Progress, giveUp string) error {
	a := &r.Attempts[i]
	switch {
	case now.Stage == kube.Over:
		err := r.fetch(ctx, i, now)
		if err != nil && giveUp != "" {
			return r.end(ctx, i, nil, fmt.Sprintf("its result, %s, could not be collected: %v", r.tagOf(i), err))
		}
		return err
	case r.hasWaitedTooLong(a, now):
		return errors.Join(r.end(ctx, i, nil, now.Why), r.Cluster.DeletePod(ctx, now.Pod))
	case giveUp != "":
		return r.end(ctx, i, nil, giveUp)
	case now.Stage == kube.Running:
		a.State = attempts.Running
	}
	a.Problem = now.Why
	return nil
}

// resultTag returns the reference to which the pod with the given completion index pushes its result.
func resultTag(prefix string, index int) string { return fmt.Sprint(prefix, "-", index+1) }

func (r *Record) tagOf(index int) string { return resultTag(r.Results+":"+r.Name, index) }

// fetch downloads the result of attempt i, and ends the attempt with it. It uses the digest that the pod reported, or
// the tag if the pod is gone.
func (r *Record) fetch(ctx context.Context, i int, now kube.Progress) error {
	place := r.tagOf(i)
	if now.Digest != "" {
		place = r.Results + "@" + now.Digest
	} else if now.Pod != "" {
		return r.end(ctx, i, nil, cmp.Or(now.Why, "its pod failed"))
	}
	result, err := handoff.Open(ctx, r.project, place)
	if errors.Is(err, registry.ErrMissing) {
		return r.end(ctx, i, nil, cmp.Or(now.Why, "its result is no longer in the registry"))
	}
	if err != nil {
		return err
	}
	defer result.Close()
	err = r.end(ctx, i, result, "its workspace has changed meanwhile; its result is "+place)
	if errors.Is(err, artifact.ErrRefused) {
		return r.end(ctx, i, nil, err.Error())
	}
	return err
}

// end ends attempt i, and records result as the next step of its fork. If result is nil, the step is a failure whose
// output is why. If the fork has changed since the Job began, no step is recorded, and why is the attempt's problem.
func (r *Record) end(ctx context.Context, i int, result *artifact.Artifact, why string) error {
	a := &r.Attempts[i]
	w := project.Workspace{Project: r.project, Name: a.Workspace}
	ended := attempts.Attempt{
		Workspace: w.Name,
		State:     attempts.Ended,
		ExitCode:  ownFailure,
		Problem:   fmt.Sprintf("%.1000s", text.Line(why)),
	}
	err := control.OnlyAtRest(ctx, w, func(h *store.Head) error {
		steps, err := r.project.Store.StepsAfter(ctx, h, r.Tip, 0)
		switch {
		case err != nil:
			return err
		case len(steps) > 0 && steps[0].Command.Job == r.Name: // a killed ws has recorded the step
			ended.ExitCode = steps[0].Command.ExitCode
			ended.Problem = steps[0].Command.Stopped
			return nil
		case !r.isAsForked(*a, h):
			return nil
		}
		command := r.Command
		command.Job = r.Name
		if result != nil {
			command, err = handoff.Continue(ctx, w, h, result, command)
			ended.ExitCode = command.ExitCode
			ended.Problem = command.Stopped
			return err
		}
		command.ExitCode = ownFailure
		command.Stopped = "cluster"
		command.Output, err = w.Folder().KeepOutput([]byte("ws: " + ended.Problem + "\n"))
		if err != nil {
			return err
		}
		return r.project.Store.Record(ctx, store.Stepped{Workspace: w.Name, Head: h.With(h.Stack), Command: command})
	})
	if err == nil || errors.Is(err, fault.Running) { // a task there is changing it, so the result no longer fits
		a.Attempt = ended
		return nil
	}
	return err
}
