//go:build linux

package native

import (
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/native/boot"
	"golang.org/x/sys/unix"
)

// Namespaces confines commands in new namespaces, with a view made of mounts.
type Namespaces struct{}

// LandlockOnly is for machines that refuse user namespaces. Commands stay in the
// host's, and Landlock keeps them from writing anywhere but where the Spec grants.
type LandlockOnly struct{}

func (Namespaces) Mounts() bool   { return true }
func (LandlockOnly) Mounts() bool { return false }

func (Namespaces) Launch(o sandbox.Options) (sandbox.Sandbox, error) {
	box, err := launch(boot.Options{
		Namespaces: true,
		AsRoot:     o.AsRoot,
		OwnNetwork: o.OwnNetwork,
		Foreground: o.Foreground,
	})
	if err != nil {
		return nil, &sandbox.MountError{Cause: "the kernel refused a user namespace: " + err.Error()}
	}
	return box, nil
}

func (LandlockOnly) Launch(o sandbox.Options) (sandbox.Sandbox, error) {
	box, err := launch(boot.Options{Foreground: o.Foreground})
	if err != nil {
		return nil, err
	}
	return box, nil
}

func (Namespaces) Attach(control string) (sandbox.Sandbox, error)   { return attach(control) }
func (LandlockOnly) Attach(control string) (sandbox.Sandbox, error) { return attach(control) }

func attach(control string) (sandbox.Sandbox, error) {
	fd, err := atSocket(control, unix.Connect)
	if err != nil {
		return nil, err
	}
	return &client{wire: newWire(fd), joined: true}, nil
}

func (Namespaces) Mend(control string) error { return finishLiftAt(control) }

// Mend has nothing to do: without overlays, init changes no file.
func (LandlockOnly) Mend(string) error { return nil }
