//go:build linux

package session

import (
	"errors"
	"slices"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/native"
	"github.com/ws/ws/internal/snapshot"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/text"
)

// way is one pairing of how a run's files are isolated with how its processes are confined.
type way struct {
	isolation   store.Isolation // its name in a run's record
	snapshotter snapshot.Snapshotter
	runtime     sandbox.Runtime
	weakness    string // for the user, beyond that the project is copied
}

// ways holds them from the best on. The ground chooses between the first two, and the others are fallbacks.
var ways = []way{
	{store.Snapshotted, snapshot.OnSnapshot{}, native.Namespaces{}, ""},
	{store.Overlaid, snapshot.Overlayfs{}, native.Namespaces{}, ""},
	{store.Copied, snapshot.Copytree{}, native.Namespaces{}, ""},
	{store.NoOverlays, snapshot.Copytree{NoOverlays: true}, native.Namespaces{}, "; home is read-only"},
	{store.NoNamespaces, snapshot.Copytree{NoOverlays: true}, native.LandlockOnly{},
		"; the task runs at another path, home is read-only, other processes are visible, and /dev/shm is the host's"},
}

// wayOf returns the way of a recorded run.
func wayOf(run *store.Run) way {
	at := slices.IndexFunc(ways, func(w way) bool { return w.isolation == run.Isolation })
	return ways[max(at, 0)] // a run's roots say all that sealing it needs
}

func attach(w project.Workspace, run *store.Run) (sandbox.Sandbox, error) {
	return wayOf(run).runtime.Attach(w.Live().Control())
}

// setUp builds the sandbox in the best way that works here.
func (t *task) setUp(request snapshot.Request) error {
	why := "" // against the ways before
	mountsRefused := false
	var last error
	for _, way := range t.ways {
		if mountsRefused && way.runtime.Mounts() || t.isOnOtherGround(way) {
			continue
		}
		if refusal := way.snapshotter.Refusal(request); refusal != "" && t.wants(way) {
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
		if err := t.workspace.Live().DeleteRun(); err != nil {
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
func (t *task) wants(w way) bool {
	asked := t.policy.Backend
	return asked == "" || asked == policy.Auto || (asked == "copy") == (w.isolation > store.Overlaid)
}

// isOnOtherGround reports whether a way is the overlay on live files while the task has a snapshot, or the reverse.
func (t *task) isOnOtherGround(w way) bool {
	return w.isolation <= store.Overlaid && (w.isolation == store.Snapshotted) != t.head.Ground.IsSnapshot()
}

// disclose tells the user how this sandbox falls short, or refuses it.
func (t *task) disclose(w way, why string, gaps sandbox.Gaps) error {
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
	if !w.runtime.Mounts() && t.policy.Strict() {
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
	if why != "" && !isOfTasksCommit && t.workspace.Live().IsNews(why+w.weakness) {
		t.notifyOnce("using the copy backend: " + why + w.weakness)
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

// PretendNoBetterThan makes this process do without the ways before one. It lets
// tests run on every way, on one machine, and must be called before any run.
func PretendNoBetterThan(best store.Isolation) {
	ways = slices.DeleteFunc(ways, func(w way) bool { return w.isolation < best })
}
