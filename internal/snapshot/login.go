//go:build linux

package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ws/ws/internal/agent"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

// An agent's login is copied between the view and the real file, and the newer wins. A mount would not
// do: agents replace the file, may make it for the first time, and some run what it says.

const largestLogin = 1 << 20

// written returns where the task's version of a path would be; "" if it can have none.
func (a *Active) written(path string) string {
	for _, root := range slices.Backward(a.scanner.Roots) {
		if fsx.Within(path, root.Path) {
			return root.Upper + fsx.Rest(path, root.Path)
		}
	}
	return ""
}

// HandBack makes the task's version of a login real, if it is newer and the user has not signed out since.
func (a *Active) HandBack(login string) error {
	own, real := fsx.Probe(a.written(login)), fsx.Probe(login)
	live := a.workspace.Live()
	wasReal := store.Note("had-" + upperName(login, false))
	if real.Exists() && !live.Has(wasReal) {
		_ = live.Leave(wasReal) // the next call tries again
	}
	signedOut := !real.Exists() && live.Has(wasReal)
	if !own.IsRegular() || own.Mtime < real.Mtime || own.Size > largestLogin || signedOut {
		return nil
	}
	data, err := fsx.ReadFile(fsx.Disk, a.written(login))
	old, _ := fsx.ReadFile(fsx.Disk, login) // there may be none yet
	if err == nil && bytes.Equal(data, old) {
		return nil
	}
	if err == nil {
		err = agent.CheckLogin(login, old, data, a.run.Agent.Runs)
	}
	if err == nil {
		err = replace(login, data, own.Mtime)
	}
	if err != nil {
		return fmt.Errorf("the agent's change to its login, %s, was not made real: %w",
			a.workspace.Project.Abbreviate(login), err)
	}
	return nil
}

// replace keeps the time of the task's version, so that its next one is newer, however soon that comes.
func replace(path string, data []byte, mtime int64) error {
	fresh := path + ".ws-" + overlay.NewID()
	err := fsx.MkdirAll(fsx.Disk, fsx.Parent(path))
	if err == nil {
		err = fsx.WriteFile(fsx.Disk, fresh, data, true)
	}
	if err == nil {
		when := time.Unix(0, min(mtime, time.Now().UnixNano()))
		err = errors.Join(os.Chtimes(fresh, when, when), fsx.Disk.Chmod(fresh, 0o600), fsx.Disk.Rename(fresh, path, 0))
	}
	if err != nil {
		_ = fsx.Disk.Remove(fresh)
	}
	return err
}

// HandIn writes the real login into the view, unless the task's version is newer.
func (a *Active) HandIn(view *fsx.Roots, login string) error {
	data, err := fsx.ReadFile(fsx.Disk, login)
	if err != nil || fsx.Probe(a.written(login)).Mtime >= fsx.Probe(login).Mtime {
		return err
	}
	fresh := login + ".ws"
	file, err := view.Open(fresh, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteAt(data, 0)
	if err == nil {
		err = file.SetAttrs(fsx.Attrs{Mode: fsx.Regular | 0o600, UID: -1, GID: -1, Mtime: fsx.Probe(login).Mtime})
	}
	if err != nil {
		return errors.Join(err, view.Remove(fresh))
	}
	return view.Rename(fresh, login, 0)
}
