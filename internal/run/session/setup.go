package session

import (
	"errors"
	"slices"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/store"
)

// setUp builds the sandbox in the best way that works here.
func (t *task) setUp(request backend.Request) error {
	why := "" // against the ways before
	mountsRefused := false
	var last error
	for _, way := range t.isolations {
		if mountsRefused && way.Runtime.Mounts() || t.isOnOtherGround(way) {
			continue
		}
		if refusal := way.Snapshotter.Refusal(request); refusal != "" && t.wants(way) {
			why = refusal
			continue
		}
		if !t.wants(way) && t.policy.Backend != "copy" {
			return fault.New(fault.Failed, "an overlay can't be used: %s", why).
				Next("use --backend copy, or see ws doctor")
		}
		if !t.wants(way) {
			continue
		}
		gaps, err := t.attempt(way, request)
		if err == nil {
			return t.disclose(way, why, gaps)
		}
		refused, mayFallBack := errors.AsType[*sandbox.MountError](err)
		if !mayFallBack {
			return err
		}
		t.dropBox()
		if err := t.workspace.Folder().DeleteRun(); err != nil {
			return err
		}
		last = err
		if refused.Path == "/" {
			return err // no other way has another root
		}
		why = refused.Cause
		// Another snapshotter helps only if it was one of the overlays that the kernel refused.
		isRefused := func(r store.Root) bool { return string(r.Path) == refused.Path }
		mountsRefused = !slices.ContainsFunc(t.head.Run.Roots, isRefused)
	}
	return last
}

// wants reports whether a way has the backend that the user asked for, if they did.
func (t *task) wants(w control.Isolation) bool {
	asked := t.policy.Backend
	return asked == "" || asked == policy.Auto || (asked == "copy") == (w.Kind > store.Overlaid)
}

// isOnOtherGround reports whether a way is the overlay on live files while the task has a snapshot, or the reverse.
func (t *task) isOnOtherGround(w control.Isolation) bool {
	return w.Kind <= store.Overlaid && (w.Kind == store.Snapshotted) != t.head.Ground.IsSnapshot()
}

// disclose tells the user how this sandbox falls short, or refuses it.
func (t *task) disclose(w control.Isolation, why string, gaps sandbox.Gaps) error {
	if gaps.AbstractSockets || gaps.NamedSockets {
		kind := "abstract Unix"
		if gaps.NamedSockets {
			kind = "Unix"
		}
		problem := "this kernel can't keep the host's " + kind + " sockets from "
		if t.policy.Strict() {
			return fault.New(fault.Failed, "%sthe task, as the %s profile requires", problem, t.policy.Profile).
				Next("see ws doctor")
		}
		t.project.WarnOnce("sockets", problem+"tasks; see ws doctor")
	}
	if len(gaps.Shares) > 0 {
		t.notifyOnce("gVisor passes on no socket or device, so the task can't use " + text.Some(gaps.Shares, 4))
	}
	if gaps.Metadata && !t.project.IsInSandbox() { // an outer sandbox protects them
		return fault.New(fault.Failed, "nothing here can keep a task from changing the modes of your files: "+
			"there are no user namespaces, and another program supervises this process's system calls").
			Next("ws doctor says how to allow user namespaces")
	}
	if gaps.Rename {
		t.notifyOnce("renaming a directory that already exists will fail in this run (EXDEV); " +
			"--backend copy avoids that")
	}
	if !w.Runtime.Mounts() && t.policy.Strict() {
		return fault.New(fault.Failed, "the %s profile needs user namespaces: %s", t.policy.Profile, why).
			Next("ws doctor says how to allow them")
	}
	if err := t.checkPublishable(w); err != nil {
		return err
	}
	if gaps.Cgroup != "" {
		t.notifyOnce(gaps.Cgroup + "; only ws's watchdog enforces the limits of this run")
	}
	// A commit in a task has its checks run in a copy, which is nothing that the user could change.
	isOfTasksCommit := store.IsCheck(t.workspace.Name) && t.project.IsInSandbox()
	if why != "" && !isOfTasksCommit && t.workspace.Folder().IsNews(why+w.Weakness) {
		t.notifyOnce("using the copy backend: " + why + w.Weakness)
	}
	return nil
}

// notifyOnce tells the user something about the sandbox, which may be built more than once.
func (t *task) notifyOnce(message string) {
	if !slices.Contains(t.told, message) {
		t.told = append(t.told, message)
		t.project.Notify(message)
	}
}
