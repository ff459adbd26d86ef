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

// Snapshotter is a way to give a run a writable view.
type Snapshotter interface {
	// Backend is its name for users.
	Backend() string
	// WritableHome reports whether home and /tmp are copy-on-write too. If not, the task gets PlainDirs.
	WritableHome() bool
	// Refusal says why it can't serve a request; "" if nothing is known against it.
	Refusal(Request) string
	Prepare(Request) (Prepared, error)
}

// Request is a view to make.
type Request struct {
	Workspace project.Workspace
	Stack     overlay.Stack
	Git       overlay.Stack // the first layers of that after the ground, which hold the state of git
	Mirror    string        // the lowest layer of a project that lies on a snapshot; see ground.Source.Mirror
	View      visibility.View
	Agent     store.AgentFiles
	Image     Image
	// CanMount is the runtime's Mounts.
	CanMount bool
	// MountPoints is the host's, from the function of that name.
	MountPoints []string
}

// Prepared is a view that is ready to be filled and mounted.
type Prepared struct {
	Mounts []sandbox.Mount
	Roots  []store.Root
	Hidden []string
}

// Overlayfs lays every writable directory over the real one, so that a run costs the same whatever their size.
type Overlayfs struct{}

func (Overlayfs) Backend() string    { return "overlay" }
func (Overlayfs) WritableHome() bool { return true }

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

func (Overlayfs) Prepare(r Request) (Prepared, error) {
	return (&layout{request: r, overlays: true}).build()
}

// OnSnapshot is Overlayfs for a stack that starts with a snapshot. No real file of the project shows through.
type OnSnapshot struct{ Overlayfs }

func (OnSnapshot) Backend() string { return "snapshot" }

// Copytree gives each run a copy of the project, which is kept for the next.
type Copytree struct {
	// NoOverlays is for where none can work. Home is then read-only.
	NoOverlays bool
}

func (Copytree) Backend() string      { return "copy" }
func (c Copytree) WritableHome() bool { return !c.NoOverlays }

func (c Copytree) Refusal(r Request) string {
	if c.NoOverlays {
		return ""
	}
	return stateRefusal(r)
}

func (c Copytree) Prepare(r Request) (Prepared, error) {
	return (&layout{request: r, copyProject: true, overlays: !c.NoOverlays}).build()
}

// Foreign reports whether a file's owner or group has no name in the sandbox, so that an overlay can't copy it up.
func Foreign(st fsx.Stat) bool {
	return os.Geteuid() != 0 && (int(st.UID) != os.Geteuid() || int(st.GID) != os.Getegid())
}
