package backend

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/login"
	"github.com/ws/ws/internal/state/store"
	"golang.org/x/sys/unix"
)

// An agent's login file is copied between the view and the real home, and the newer version wins. A mount would not do:
// agents replace the file, may create it for the first time, and in some cases run commands that it names.

const largestLogin = 1 << 20

// written returns the place in an upper directory at which the task's version of a path would be, or "" if the path is
// in no root.
func (a *Active) written(path string) string {
	for _, root := range slices.Backward(a.scanner.Roots) {
		if fsx.Within(path, root.Path) {
			return root.Upper + fsx.Rest(path, root.Path)
		}
	}
	return ""
}

func (a *Active) withholds(path string) bool {
	return slices.Contains(a.run.Agent.Withheld, text.Raw(path))
}

// HandBack copies the task's version of a login file over the real file, if the task's version is newer and the user
// has not signed out since.
func (a *Active) HandBack(path string) error {
	own, real := fsx.Probe(a.written(path)), fsx.Probe(path)
	folder := a.workspace.Folder()
	wasReal := store.Note("had-" + store.UpperName(path, false))
	if real.Exists() && !folder.Has(wasReal) {
		_ = folder.Leave(wasReal) // the next call tries again
	}
	signedOut := !real.Exists() && folder.Has(wasReal)
	if !own.IsRegular() || own.Mtime < real.Mtime || own.Size > largestLogin || signedOut {
		return nil
	}
	data, err := fsx.ReadFile(fsx.Disk, a.written(path))
	old, _ := fsx.ReadFile(fsx.Disk, path) // there may be none yet
	if err == nil && a.withholds(path) {
		data, err = login.Restored(path, data, old)
	}
	if err == nil && a.run.Agent.Brokered {
		data, err = login.Revealed(path, data, old)
	}
	if err == nil && bytes.Equal(data, old) {
		return nil
	}
	if err == nil {
		err = login.Check(path, old, data, a.run.Agent.Runs)
	}
	if err == nil {
		err = login.Replace(path, data, own.Mtime) // so that the task's next version is newer, however soon that comes
	}
	if err != nil {
		return fmt.Errorf("the agent's change to its login, %s, was not made real: %w",
			a.workspace.Project.Abbreviate(path), err)
	}
	return nil
}

// HandIn writes the real login file into the view, unless the task's version is newer. The tokens of a brokered login
// are replaced by placeholders.
func (a *Active) HandIn(view *fsx.Roots, path string) error {
	data, err := fsx.ReadFile(fsx.Disk, path)
	if err != nil || fsx.Probe(a.written(path)).Mtime >= fsx.Probe(path).Mtime {
		return err
	}
	if a.run.Agent.Brokered && strings.HasSuffix(path, ".json") && !json.Valid(data) {
		return login.ErrUnfinished // its tokens can't be found, so they would reach the task
	}
	if a.withholds(path) {
		data = login.Withheld(path, data)
	}
	if a.run.Agent.Brokered {
		data = login.Concealed(path, data)
	}
	fresh := path + ".ws"
	file, err := view.Open(fresh, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteAt(data, 0)
	if err == nil {
		err = file.SetAttrs(fsx.Attrs{Mode: fsx.Regular | 0o600, UID: -1, GID: -1, Mtime: fsx.Probe(path).Mtime})
	}
	if err != nil {
		return errors.Join(err, view.Remove(fresh))
	}
	return view.Rename(fresh, path, 0)
}
