package session

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/project"
)

// An image may expect the project at a path of its own, such as /testbed, to which an editable install points. The
// sandbox then shows the project twice: at its real path, and at that path, which is called "at". Records, layers and
// plans know only the real path. A path that comes from the task is turned into the real one where it enters ws.

// systemDirs are directories that no image can do without.
var systemDirs = strings.Fields("/ /bin /etc /lib /lib64 /sbin /tmp /usr /usr/bin /usr/lib /usr/local /var")

// At returns the path at which a sandbox with the given settings shows the project, besides its real path. It returns
// "" if there is no such path. It fetches the sandbox's image.
func At(ctx context.Context, w project.Workspace, o Overrides) (string, error) {
	t, err := newTask(w, Command{Argv: []string{"true"}, Sandbox: o})
	if err != nil {
		return "", err
	}
	closeImage, err := t.openImage(ctx)
	if err != nil {
		return "", err
	}
	closeImage()
	return t.at, nil
}

// chooseAt returns the directory of the open image that the project is to cover, with links resolved. It returns "" if
// the project is to be only at its real path.
func (t *task) chooseAt() (string, error) {
	wanted := cmp.Or(t.policy.At, t.image.WorkDir())
	if wanted == "" || wanted == policy.RealPath || t.command.visited != nil { // a visitor takes the run's
		return "", nil
	}
	at, isPlace := t.image.Place(wanted)
	if at == t.project.Root {
		return "", nil
	}
	isDefault := t.policy.At == ""
	if isDefault && (!isPlace || slices.Contains(systemDirs, at) || t.holdsImagesTools(at)) {
		return "", nil
	}
	obstacle := t.obstacleAt(at)
	if !isPlace {
		obstacle = "the image has a file or a broken link in the way"
	}
	switch {
	case obstacle == "":
		return at, nil
	case isDefault:
		t.onEntry = append(t.onEntry, fmt.Sprintf(
			"the project is only at its real path, and not at the image's WORKDIR %s: %s", text.Path(wanted), obstacle))
		return "", nil
	}
	return "", cannotBeAt(wanted, obstacle)
}

func cannotBeAt(at, obstacle string) error {
	return fault.New(fault.Usage, "the project can't be at %s: %s", text.Path(at), obstacle).
		Next("name another path with --at, or give --at none")
}

// holdsImagesTools reports whether a directory of the image is more than a place for a project: whether it holds the
// image's home, Go's workspace, or a directory of PATH whose programs the project lacks.
func (t *task) holdsImagesTools(dir string) bool {
	if fsx.Within(t.image.Home(), dir) || policy.Get(t.image.Env, "GOPATH") == dir {
		return true
	}
	for _, searched := range filepath.SplitList(policy.Get(t.image.Env, "PATH")) {
		searched, exists := t.image.Dir(searched)
		if !exists || !fsx.Beneath(searched, dir) {
			continue
		}
		programs, _ := fsx.Disk.ReadDir(t.image.Root + searched) // then none is lost
		isInProject := func(name string) bool {
			return fsx.Probe(fsx.Moved(searched, dir, t.project.Root) + "/" + name).Exists()
		}
		if len(programs) > 0 && !slices.ContainsFunc(programs, isInProject) {
			return true
		}
	}
	return false
}

// obstacleAt says why the project can't be shown at a path, or returns "" if it can.
func (t *task) obstacleAt(at string) string {
	p := t.project
	if slices.Contains(systemDirs, at) || fsx.WithinAny(at, []string{"/proc", "/sys", "/dev", "/run"}) {
		return "the system needs that directory"
	}
	for _, path := range slices.Concat(p.OwnDirs(), t.broughtIn()) {
		if path = project.Resolve(path); overlap(at, path) {
			return "the sandbox has " + text.Path(path) + " too"
		}
	}
	// The task's home and /tmp are the real ones with their entries hidden, once the user shows anything. A mount point
	// in them would uncover the directories that lead to it.
	imagesHome, _ := t.image.Dir(cmp.Or(t.imageHome, "/"))
	for _, blank := range []string{p.Home, project.Resolve("/tmp")} {
		isImages := blank == p.Home && fsx.Within(imagesHome, blank) // see visibility.View.Uncover
		hasHoles := len(t.policy.Show) > 0 && fsx.Beneath(at, blank)
		if blank != "" && !isImages && (hasHoles || fsx.Within(blank, at)) {
			return "the sandbox has " + text.Path(blank) + " too"
		}
	}
	if t.pointsBeside() {
		return "git would not find the repository from there"
	}
	return ""
}

func overlap(a, b string) bool { return a != "/" && b != "/" && (fsx.Within(a, b) || fsx.Within(b, a)) }

// pointsBeside reports whether the project's .git names a directory outside the project by a relative path, as a
// submodule's does.
func (t *task) pointsBeside() bool {
	pointer, _ := os.ReadFile(t.project.Root + "/.git") // usually it is a directory
	return strings.HasPrefix(string(pointer), "gitdir: ../")
}

// realPath returns the real path for a path that the task has named.
func (t *task) realPath(path text.Raw) text.Raw {
	if t.head.Run.At == "" {
		return path
	}
	return text.Raw(fsx.Moved(string(path), string(t.head.Run.At), t.project.Root))
}
