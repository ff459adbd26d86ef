package backend

import (
	"os"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Snapshotter is one method of giving a run a writable view.
type Snapshotter interface {
	// Backend returns the name that users know this method by, as in --backend.
	Backend() string
	// WritableHome reports whether home and /tmp are copy-on-write too. If not, the task gets PlainDirs.
	WritableHome() bool
	// Refusal says why the Snapshotter can't serve a request. It returns "" if no reason is known.
	Refusal(Request) string
	// Prepare makes the directories of a view, and returns its mounts and roots. It copies no files.
	Prepare(Request) (Prepared, error)
}

// Request describes a view to make.
type Request struct {
	Workspace project.Workspace
	Stack     overlay.Stack // all the layers that the view shows, beginning with the ground
	Git       overlay.Stack // the layers of Stack that hold git's state; they follow the ground
	Mirror    string        // the lowest layer of a project that lies on a snapshot; see ground.Source.Mirror
	View      visibility.View
	Agent     store.AgentFiles
	Image     Image
	// CanMount says whether the runtime can mount anything; see sandbox.Runtime.Mounts.
	CanMount bool
	// MountPoints lists the host's mount points, as the function MountPoints returns them.
	MountPoints []string
}

// Prepared is a view that is ready to be filled and mounted.
type Prepared struct {
	Mounts []sandbox.Mount
	Roots  []store.Root
	Hidden []string // the real paths that the view hides
}

// Overlayfs mounts an overlay on each writable directory, so that starting a run costs the same whatever the size of
// those directories.
type Overlayfs struct{}

// Backend implements Snapshotter.
func (Overlayfs) Backend() string { return "overlay" }

// WritableHome implements Snapshotter.
func (Overlayfs) WritableHome() bool { return true }

// Refusal implements Snapshotter.
func (Overlayfs) Refusal(r Request) string {
	if why := stateRefusal(r); why != "" {
		return why
	}
	for _, dir := range r.View.Own {
		if fsx.HoldsAny(dir, r.MountPoints) && dir != r.View.Home {
			return text.Path(dir) + " has another filesystem mounted inside it"
		}
		if Foreign(fsx.Probe(dir)) && dir != "/tmp" {
			return text.Path(dir) + " belongs to another user or to a second group"
		}
	}
	return ""
}

// Prepare implements Snapshotter.
func (Overlayfs) Prepare(r Request) (Prepared, error) {
	return (&layout{request: r, overlays: true}).build()
}

// OnSnapshot is Overlayfs for a stack that starts with a snapshot. No real file of the project shows through.
type OnSnapshot struct{ Overlayfs }

// Backend implements Snapshotter.
func (OnSnapshot) Backend() string { return "snapshot" }

// Copytree gives a run a copy of the project. The copy is kept, so that the next run only has to refresh it.
type Copytree struct {
	// NoOverlays is for a machine on which no overlay works. Home is then read-only.
	NoOverlays bool
}

// Backend implements Snapshotter.
func (Copytree) Backend() string { return "copy" }

// WritableHome implements Snapshotter.
func (c Copytree) WritableHome() bool { return !c.NoOverlays }

// Refusal implements Snapshotter.
func (c Copytree) Refusal(r Request) string {
	if c.NoOverlays {
		return ""
	}
	return stateRefusal(r)
}

// Prepare implements Snapshotter.
func (c Copytree) Prepare(r Request) (Prepared, error) {
	return (&layout{request: r, copyProject: true, overlays: !c.NoOverlays}).build()
}

// Foreign reports whether a file's owner or group is not mapped in the sandbox, so that an overlay can't copy the file
// up.
func Foreign(st fsx.Stat) bool {
	return os.Geteuid() != 0 && (int(st.UID) != os.Geteuid() || int(st.GID) != os.Getegid())
}
