//go:build linux

package native

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Overlay opens the top directory of the overlay at a path.
func (s *client) Overlay(path string) (*os.File, error) {
	answer, fds, err := s.askForFiles(request{Overlay: path})
	if err != nil {
		return nil, err
	}
	if len(fds) == 0 {
		return nil, errors.New(answer.Failure)
	}
	return os.NewFile(uintptr(fds[0]), path), nil
}

// Refresh has the overlays forget what they remember of the real files.
func (s *client) Refresh(except ...string) error {
	answer, err := s.ask(request{Refresh: true, Except: except})
	if err == nil && answer.Failure != "" {
		return errors.New(answer.Failure)
	}
	return err
}

// mountedOverlays returns none for the nil view of a sandbox without namespaces.
func (v *view) mountedOverlays() []mounted {
	if v == nil {
		return nil
	}
	return v.overlays
}

func (v *view) sendOverlay(client *wire, path string) {
	for _, m := range v.mountedOverlays() {
		if m.path == path {
			answer(client, nil, m.root)
			return
		}
	}
	answer(client, fmt.Errorf("there is no overlay at %s", path))
}

// refresh reconfigures each overlay with no change, on which the kernel drops the names that nothing is using.
func (v *view) refresh(except []string) error {
	for _, m := range v.mountedOverlays() {
		if slices.Contains(except, m.path) {
			continue
		}
		err := reconfigure(m.root, "rw")
		if err == nil && m.restacked {
			err = reconfigure(m.lowers[len(m.lowers)-1], "ro") // it has no upper directory
		}
		if err != nil {
			return fmt.Errorf("refreshing the overlay on %s: %w", m.path, err)
		}
	}
	return nil
}

// reconfigure must name the access that the mount has, since the kernel otherwise takes it for "rw".
func reconfigure(mount int, access string) error {
	picked, err := unix.Fspick(mount, "", unix.FSPICK_CLOEXEC|unix.FSPICK_EMPTY_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(picked)
	if err := unix.FsconfigSetFlag(picked, access); err != nil {
		return err
	}
	return unix.FsconfigReconfigure(picked)
}
