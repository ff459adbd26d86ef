//go:build unix

package mount

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/state/project"
)

// place says where a workspace is mounted. It is the content of the mount file, as JSON.
//
// A directory with a mount beneath it can't be a layer of an overlay, so a mount in home, in /tmp or in any project
// would weaken every later sandbox. And rm -r must not walk into a mount by accident. So the mount point is always in a
// directory of ws's own, and a directory that the user names becomes a link to the mount point.
type place struct {
	Point  text.Raw `json:"point"`
	Link   text.Raw `json:"link,omitempty"`
	WasDir bool     `json:"was_dir,omitempty"` // an empty directory made way for the link
	Server int      `json:"server,omitempty"`  // the server's process ID
}

// dir returns the path that the user is told: the link if there is one, and otherwise the mount point.
func (p place) dir() string { return string(cmp.Or(p.Link, p.Point)) }

// choosePlace decides where to mount a workspace. dir is the directory that the user named, or "".
func choosePlace(w project.Workspace, dir string) (place, error) {
	top, err := privateDir(w.Project)
	if err != nil {
		return place{}, err
	}
	// The mount point ends in the project's name, which editors show.
	sum := sha256.Sum256([]byte(w.Project.Store.MountFile(w.Name)))
	chosen := place{Point: text.Raw(fmt.Sprintf("%s/%s-%x/%s", top, w.Name, sum[:6], fsx.Base(w.Project.Root)))}
	if dir == "" || dir == string(chosen.Point) {
		return chosen, nil
	}
	chosen.Link = text.Raw(dir)
	chosen.WasDir, err = checkLink(w.Project, dir, top)
	return chosen, err
}

// privateDir returns the directory that holds the user's mount points, and creates it if need be. It lies in /run or
// /dev/shm, which every sandbox replaces with its own.
func privateDir(p *project.Project) (string, error) {
	top := project.Resolve(fmt.Sprint("/dev/shm/ws-", os.Geteuid()))
	runtime := p.Getenv("XDG_RUNTIME_DIR")
	if filepath.IsAbs(runtime) {
		runtime = project.Resolve(filepath.Clean(runtime))
		if fsx.Beneath(runtime, "/run") && isOwnDir(runtime) {
			top = runtime + "/ws"
		}
	}
	err := os.Mkdir(top, 0o700)
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	if err == nil && (!isOwnDir(top) || fsx.Probe(top).Mode&0o077 != 0) {
		err = fmt.Errorf("%s is not a private directory of yours", text.Path(top))
	}
	if err == nil && fsx.Within(top, p.Root) {
		err = fmt.Errorf("%s is in the project", text.Path(top))
	}
	if err != nil {
		return "", fault.New(fault.Failed, "there is nowhere to mount: %w", err).
			Next("set XDG_RUNTIME_DIR to a directory of yours beneath /run")
	}
	return top, nil
}

func isOwnDir(path string) bool {
	st := fsx.Probe(path)
	return st.IsDir() && int(st.UID) == os.Geteuid()
}

// checkLink makes sure that dir can become a link, and reports whether it is a directory now.
func checkLink(p *project.Project, dir, private string) (isDir bool, _ error) {
	refuse := func(why string) error {
		return fault.New(fault.Usage, "the workspace can't be mounted at %s: %s", text.Path(dir), why).
			Next("name a new or empty directory outside the project, or name none")
	}
	st := fsx.Probe(dir)
	names, _ := fsx.Disk.ReadDir(dir) // if it is not empty after all, removing it fails
	switch {
	case fsx.WithinAny(dir, p.OwnDirs()):
		return false, refuse("that is inside the project")
	case fsx.WithinAny(dir, []string{p.Store.State, private}):
		return false, refuse("that is inside a directory of ws's own")
	case !fsx.Probe(fsx.Parent(dir)).IsDir():
		return false, refuse("there is no directory " + text.Path(fsx.Parent(dir)))
	case st.Exists() && !st.IsDir():
		return false, refuse("that is not a directory")
	case len(names) > 0:
		return false, refuse("that is not empty")
	}
	return st.IsDir(), nil
}

// prepare makes the mount point and the link.
func (p place) prepare() error {
	if err := fsx.MkdirAll(fsx.Disk, string(p.Point)); err != nil || p.Link == "" {
		return err
	}
	if p.WasDir {
		if err := syscall.Rmdir(string(p.Link)); err != nil {
			return &fs.PathError{Op: "replace", Path: string(p.Link), Err: err}
		}
	}
	return os.Symlink(string(p.Point), string(p.Link))
}

// clear unmounts, and undoes prepare. It can be repeated, and deletes nothing that has content.
func (p place) clear() error {
	point := string(p.Point)
	if isMounted(point) {
		if err := detach(point); err != nil {
			return err
		}
	}
	// An empty directory that stays does no harm.
	_ = syscall.Rmdir(point)
	_ = syscall.Rmdir(fsx.Parent(point))
	target, _ := os.Readlink(string(p.Link))
	if target != point || p.Link == "" {
		return nil
	}
	if err := os.Remove(string(p.Link)); err != nil || !p.WasDir {
		return err
	}
	return os.Mkdir(string(p.Link), 0o777)
}
