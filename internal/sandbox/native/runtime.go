//go:build unix

package native

import (
	"os"

	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/mounts"
	"github.com/ws/ws/internal/sandbox/native/boot"
	"golang.org/x/sys/unix"
)

// Namespaces is the usual runtime. It confines commands in new namespaces, with a view made of mounts.
type Namespaces struct{}

// LandlockOnly is the runtime for machines that refuse user namespaces. Commands stay in the host's namespaces, and
// Landlock keeps them from writing anywhere but where the Spec grants.
type LandlockOnly struct{}

// GVisor is Namespaces with gVisor's kernel between the commands and the host's kernel. Init builds the same view, and
// boots one kernel for all commands that overlap in time. Each command has a guest init there, which does for that
// command what init otherwise would.
type GVisor struct {
	Namespaces
	Runsc string // the path of gVisor's runtime
}

// Mounts reports true: commands get a view of their own.
func (Namespaces) Mounts() bool { return true }

// Mounts reports false: commands see the host's files.
func (LandlockOnly) Mounts() bool { return false }

// Launch starts init in new namespaces.
func (Namespaces) Launch(o sandbox.Options) (sandbox.Sandbox, error) { return launch(o, true, nil) }

// Launch starts init in the caller's namespaces.
func (LandlockOnly) Launch(o sandbox.Options) (sandbox.Sandbox, error) {
	return launch(sandbox.Options{Foreground: o.Foreground}, false, nil)
}

// Launch starts init as root in new namespaces, since runsc must be root. The guest init gives each command the user's
// own ids back, unless o.AsRoot is set.
func (g GVisor) Launch(o sandbox.Options) (sandbox.Sandbox, error) {
	guest := &guestOrders{Runsc: g.Runsc}
	if !o.AsRoot {
		guest.UID, guest.GID = os.Geteuid(), os.Getegid()
	}
	o.AsRoot = true
	return launch(o, true, guest)
}

func launch(o sandbox.Options, namespaces bool, guest *guestOrders) (sandbox.Sandbox, error) {
	started, err := boot.Start(boot.Options{
		Namespaces: namespaces, OwnNetwork: o.OwnNetwork, Foreground: o.Foreground, AsRoot: o.AsRoot,
	})
	if err != nil && namespaces {
		return nil, &sandbox.MountError{Cause: "the kernel refused a user namespace: " + err.Error()}
	}
	if err != nil {
		return nil, err
	}
	return &client{
		wire:       newWire(started.Socket),
		pid:        started.Pid,
		foreground: o.Foreground,
		namespaces: namespaces,
		guest:      guest,
	}, nil
}

// Attach connects to the control socket of a running sandbox.
func (Namespaces) Attach(control string) (sandbox.Sandbox, error) { return attach(control) }

// Attach connects to the control socket of a running sandbox.
func (LandlockOnly) Attach(control string) (sandbox.Sandbox, error) { return attach(control) }

func attach(control string) (sandbox.Sandbox, error) {
	fd, err := atSocket(control, unix.Connect)
	if err != nil {
		return nil, err
	}
	return &client{wire: newWire(fd), joined: true}, nil
}

// Mend finishes or drops the copy-up of a directory, if the sandbox ended in the middle of one.
func (Namespaces) Mend(control string) error { return mounts.Mend(control) }

// Mend has nothing to do: without overlays, init changes no file.
func (LandlockOnly) Mend(string) error { return nil }
