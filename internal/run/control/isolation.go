package control

import (
	"slices"

	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/native"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Isolation pairs a backend, which isolates a run's files, with a runtime, which confines its processes.
type Isolation struct {
	Kind        store.Isolation // how a run's record names this isolation
	Snapshotter backend.Snapshotter
	Runtime     sandbox.Runtime
	Weakness    string // what to tell the user, apart from that the project is copied
}

// Isolations lists the isolations, best first. A run's ground chooses between the first two, and the others are
// fallbacks.
var Isolations = []Isolation{
	{store.Snapshotted, backend.OnSnapshot{}, native.Namespaces{}, ""},
	{store.Overlaid, backend.Overlayfs{}, native.Namespaces{}, ""},
	{store.Copied, backend.Copytree{}, native.Namespaces{}, ""},
	{store.NoOverlays, backend.Copytree{NoOverlays: true}, native.Namespaces{}, "; home is read-only"},
	{store.NoNamespaces, backend.Copytree{NoOverlays: true}, native.LandlockOnly{},
		"; the task runs at another path, home is read-only, other processes are visible, and /dev/shm is the host's"},
}

// IsolationOf returns the isolation of a recorded run.
func IsolationOf(run *store.Run) Isolation {
	at := slices.IndexFunc(Isolations, func(i Isolation) bool { return i.Kind == run.Isolation })
	return Isolations[max(at, 0)] // a run's roots say all that sealing it needs
}

// Join connects to a run's sandbox, and reserves a place in it for one more command. It returns ErrBusy if the sandbox
// is ending.
func Join(w project.Workspace, run *store.Run) (sandbox.Sandbox, error) {
	box, err := attach(w, run)
	if err == nil {
		if err = box.Join(); err == nil {
			return box, nil
		}
		box.Close()
	}
	if err == sandbox.ErrNoAnswer {
		return nil, explainSuspension(w, err)
	}
	return nil, ErrBusy // the sandbox is ending
}

// attach connects to a run's sandbox. The caller must close the result.
func attach(w project.Workspace, run *store.Run) (sandbox.Sandbox, error) {
	return IsolationOf(run).Runtime.Attach(w.Folder().Control())
}

// PretendNoBetterThan makes this process do without the isolations that come before best. It lets tests cover every
// isolation on one machine, and must be called before any run.
func PretendNoBetterThan(best store.Isolation) {
	Isolations = slices.DeleteFunc(Isolations, func(i Isolation) bool { return i.Kind < best })
}
