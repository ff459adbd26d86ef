package session

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/gvisor"
	"github.com/ws/ws/internal/sandbox/native"
	"github.com/ws/ws/internal/state/store"
)

// setUp builds the sandbox with the best isolation that works on this machine.
func (t *task) setUp(request backend.Request) error {
	why := "" // why the better isolations were not used
	mountsRefused := false
	var last error
	for _, isolation := range t.isolations {
		if mountsRefused && isolation.Runtime.Mounts() || t.isOnOtherGround(isolation) {
			continue
		}
		if refusal := isolation.Snapshotter.Refusal(request); refusal != "" && t.wants(isolation) {
			why = refusal
			continue
		}
		if !t.wants(isolation) && t.policy.Backend != "copy" {
			return fault.New(fault.Failed, "an overlay can't be used: %s", why).
				Next("use --backend copy, or see ws doctor")
		}
		if !t.wants(isolation) {
			continue
		}
		gaps, err := t.attemptOnPresentMounts(isolation, &request)
		if err == nil {
			return t.disclose(isolation, why, gaps)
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
			return err // no fallback could mount the root filesystem either
		}
		why = refused.Cause
		// Another snapshotter helps only if it was one of the overlays that the kernel refused.
		isRefused := func(r store.Root) bool { return string(r.Path) == refused.Path }
		mountsRefused = !slices.ContainsFunc(t.head.Run.Roots, isRefused)
	}
	return last
}

// attemptOnPresentMounts is attempt, but tries again if the kernel refuses a mount and the host's mounts are no longer
// those in request. A directory that has just gained a mount beneath it, as /tmp may, needs another layout.
func (t *task) attemptOnPresentMounts(isolation control.Isolation, request *backend.Request) (sandbox.Gaps, error) {
	const mostTries = 3
	for tries := 1; ; tries++ {
		gaps, err := t.attempt(isolation, *request)
		if _, isRefused := errors.AsType[*sandbox.MountError](err); !isRefused || tries == mostTries {
			return gaps, err
		}
		listed := request.MountPoints
		request.MountPoints = backend.MountPoints()
		if slices.Equal(listed, request.MountPoints) || isolation.Snapshotter.Refusal(*request) != "" {
			return gaps, err
		}
		t.dropBox()
		if err := t.workspace.Folder().DeleteRun(); err != nil {
			return gaps, err
		}
	}
}

// wants reports whether an isolation has the backend that the user asked for. If the user asked for none, any will do.
func (t *task) wants(isolation control.Isolation) bool {
	asked := t.policy.Backend
	return asked == "" || asked == policy.Auto || (asked == "copy") == (isolation.Kind > store.Overlaid)
}

// isOnOtherGround reports whether an isolation is the overlay on the real files while the task has a snapshot, or the
// reverse.
func (t *task) isOnOtherGround(isolation control.Isolation) bool {
	return isolation.Kind <= store.Overlaid && (isolation.Kind == store.Snapshotted) != t.head.Ground.IsSnapshot()
}

// disclose tells the user what this sandbox can't enforce, or returns an error if the policy can't accept that. why
// says why no better isolation was used.
func (t *task) disclose(isolation control.Isolation, why string, gaps sandbox.Gaps) error {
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
	if !isolation.Runtime.Mounts() && t.policy.Strict() {
		return fault.New(fault.Failed, "the %s profile needs user namespaces: %s", t.policy.Profile, why).
			Next("ws doctor says how to allow them")
	}
	if err := t.checkPublishable(isolation); err != nil {
		return err
	}
	t.discloseProxy()
	if gaps.Cgroup != "" {
		t.notifyOnce(gaps.Cgroup + "; only ws's watchdog enforces the limits of this run")
	}
	// The checks of a commit that a task makes always run in a copy, and the user can do nothing about that.
	isOfTasksCommit := store.IsCheck(t.workspace.Name) && t.project.IsInSandbox()
	if why != "" && !isOfTasksCommit && t.workspace.Folder().IsNews(why+isolation.Weakness) {
		t.notifyOnce("using the copy backend: " + why + isolation.Weakness)
	}
	return nil
}

// notifyOnce tells the user something about the sandbox. It drops repeats, since the sandbox may be built more than
// once.
func (t *task) notifyOnce(message string) {
	if !slices.Contains(t.told, message) && t.command.Siblings.isNews(message) {
		t.told = append(t.told, message)
		t.project.Notify(message)
	}
}

// notifyOnEntry is notifyOnce for something that is true only under the command's own settings. The message waits until
// the command is in its sandbox, since a command that turns out to be a visitor starts again under other settings.
func (t *task) notifyOnEntry(message string) { t.onEntry = append(t.onEntry, message) }

// chooseIsolations lists the isolations that the command may run in. None has a weaker runtime than the command asked
// for.
func (t *task) chooseIsolations() error {
	t.isolations = control.Isolations
	if t.policy.Runtime != policy.GVisor {
		return nil
	}
	runsc, err := gvisor.Find(t.project.Getenv("PATH"))
	if err != nil {
		return err
	}
	t.record.Runtime = policy.GVisor
	t.runsc = runsc
	t.isolations = nil
	for _, isolation := range control.Isolations {
		if isolation.Runtime.Mounts() {
			isolation.Runtime = native.GVisor{Runsc: runsc}
			t.isolations = append(t.isolations, isolation)
		}
	}
	if len(t.isolations) == 0 {
		return needsNamespaces("the gvisor runtime")
	}
	return nil
}

func needsNamespaces(what string) error {
	return fault.New(fault.Failed, "%s needs user namespaces, which this machine refuses", what).
		Next("ws doctor says how to allow them")
}

// checkRunsc keeps runsc, which runs outside gVisor, from loading anything that a task could have written.
func (t *task) checkRunsc(request backend.Request) error {
	if t.runsc == "" {
		return nil
	}
	hasOtherSystem := request.Image.Root != "" || request.View.System || len(request.View.Cow) > 0
	if hasOtherSystem && !gvisor.IsStatic(t.runsc) {
		return fault.New(fault.Failed, "with --image or --cow, %s must be a static program", text.Path(t.runsc)).
			Next("use one of gVisor's releases, or build it with CGO_ENABLED=0")
	}
	if request.Image.Root != "" && !gvisor.IsStatic("/proc/self/exe") {
		return fault.New(fault.Failed, "to start an image under gVisor, ws must be a static program").
			Next("build it with CGO_ENABLED=0")
	}
	return nil
}

// attempt builds the sandbox with one isolation, and returns what that sandbox can't enforce.
func (t *task) attempt(isolation control.Isolation, request backend.Request) (none sandbox.Gaps, _ error) {
	folder, run := t.workspace.Folder(), t.head.Run
	run.Isolation = isolation.Kind
	run.Roots = nil
	request.CanMount = isolation.Runtime.Mounts()
	if !request.CanMount {
		if err := t.doWithoutOwnNetwork(); err != nil {
			return none, err
		}
	}
	if isolation.Kind > store.Overlaid { // a copy costs too much to make from an unchecked catch-up
		if err := t.checkCatchUp(); err != nil {
			return none, err
		}
	}
	if err := folder.BeginRun(); err != nil {
		return none, err
	}
	run.Warm = t.wantsWarm && isolation.Kind <= store.Overlaid
	run.Quiet = t.command.Quiet || run.Warm
	prepared, err := isolation.Snapshotter.Prepare(request)
	if err != nil {
		return none, err
	}
	run.Roots = prepared.Roots
	run.Hidden = text.Convert[text.Raw](prepared.Hidden)
	if !request.CanMount {
		t.noteCopies()
	}

	t.box, err = t.early.launch(isolation.Runtime, t.launchOptions(isolation))
	if err != nil {
		return none, err
	}
	release, err := t.connectPrivately()
	if err != nil {
		return none, err
	}
	defer release()
	quietUntil := run.Start
	if slices.ContainsFunc(run.Roots, func(r store.Root) bool { return r.Copied }) {
		quietUntil, err = backend.Open(t.workspace, t.head).Fill()
	}
	if err != nil {
		return none, err
	}
	// From here on the sandbox sees real files, and any change to those must show in their times.
	fsx.WaitForTick(quietUntil, timedDirs(folder, run)...)
	var outdated error
	gaps, err := t.box.Setup(t.spec(prepared.Mounts), folder.Control(), t.lock.Fd, func() {
		store.WarmUp()
		outdated = t.checkCatchUp()
	})
	if outdated != nil || err != nil {
		return none, cmp.Or(outdated, err)
	}
	return gaps, nil
}

// noteCopies records in the head where a task without mounts finds each root, since the task may write those paths into
// files.
func (t *task) noteCopies() {
	copies := maps.Collect(maps.All(t.head.Copies))
	for _, root := range t.head.Run.Roots {
		copies[text.Raw(t.workspace.Folder().Path(string(root.Upper)))] = root.Path
	}
	t.head.Copies = copies
}

// timedDirs returns a directory on each filesystem whose times tell what has changed during a run. A copied root may
// span several filesystems, so if there is one, timedDirs returns nil, which stands for all filesystems.
func timedDirs(folder store.Folder, run *store.Run) []string {
	dirs := []string{folder.Dir()}
	for _, root := range run.Roots {
		if root.Copied {
			return nil
		}
		if !root.Scratch {
			dirs = append(dirs, string(root.Path))
		}
	}
	return dirs
}
