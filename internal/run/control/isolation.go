package control

import (
	"slices"

	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/native"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Isolation is one pairing of how a run's files are isolated with how its processes are confined.
type Isolation struct {
	Kind        store.Isolation // its name in a run's record
	Snapshotter backend.Snapshotter
	Runtime     sandbox.Runtime
	Weakness    string // for the user, beyond that the project is copied
}

// Isolations holds them from the best on. The ground chooses between the first two, and the others are fallbacks.
var Isolations = []Isolation{
	{store.Snapshotted, backend.OnSnapshot{}, native.Namespaces{}, ""},
	{store.Overlaid, backend.Overlayfs{}, native.Namespaces{}, ""},
	{store.Copied, backend.Copytree{}, native.Namespaces{}, ""},
	{store.NoOverlays, backend.Copytree{NoOverlays: true}, native.Namespaces{}, "; home is read-only"},
	{store.NoNamespaces, backend.Copytree{NoOverlays: true}, native.LandlockOnly{},
		"; the task runs at another path, home is read-only, other processes are visible, and /dev/shm is the host's"},
}

// IsolationOf returns the way of a recorded run.
func IsolationOf(run *store.Run) Isolation {
	at := slices.IndexFunc(Isolations, func(i Isolation) bool { return i.Kind == run.Isolation })
	return Isolations[max(at, 0)] // a run's roots say all that sealing it needs
}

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

func attach(w project.Workspace, run *store.Run) (sandbox.Sandbox, error) {
	return IsolationOf(run).Runtime.Attach(w.Folder().Control())
}

// PretendNoBetterThan makes this process do without the ways before one. It lets
// tests run on every way, on one machine, and must be called before any run.
func PretendNoBetterThan(best store.Isolation) {
	Isolations = slices.DeleteFunc(Isolations, func(i Isolation) bool { return i.Kind < best })
}
