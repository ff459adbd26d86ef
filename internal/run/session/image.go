package session

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/image"
	"github.com/ws/ws/internal/state/project"
)

// Images returns the cache of container images, which all projects share.
func Images(p *project.Project) image.Cache {
	return image.Cache{Dir: p.Store.Images(), Progress: p.Progress("fetching the image (MiB)"), Notify: p.Notify}
}

// openImage fetches and opens the command's image, if it has one. No lock of the project is held meanwhile.
func (t *task) openImage(ctx context.Context) (release func(), err error) {
	if t.policy.Image == "" {
		return func() {}, nil
	}
	// A workspace stays on the image that it has run on, since what its tasks have installed lies over that one.
	hasRunOn := func(digest string) bool {
		state, err := t.project.Store.Current(ctx)
		if err != nil {
			return false // the run will fail with that
		}
		h := state.Head(t.workspace.Name)
		return h != nil && slices.Contains(h.Images, digest)
	}
	t.image, err = Images(t.project).Open(ctx, t.policy.Image, hasRunOn)
	if err != nil {
		return nil, err
	}
	t.record.Image = t.image.Digest
	t.imageHome = t.chooseImageHome()
	t.at, err = t.chooseAt()
	if err != nil {
		t.image.Close()
		return nil, err
	}
	t.usersGit = t.readUsersGit(ctx)
	return t.image.Close, nil
}

// rootImage returns the root filesystem for the view. The zero value stands for the host's.
func (t *task) rootImage() (backend.Image, error) {
	if t.image == nil {
		return backend.Image{}, nil
	}
	if slices.Contains(t.head.Cow, "/") {
		return backend.Image{}, fault.New(fault.Usage, "a workspace with --cow / can't run on an image").
			Next("use another workspace, with -w")
	}
	for _, dir := range t.head.Cow { // earlier commands may have added these
		if t.at != "" && overlap(t.at, string(dir)) {
			return backend.Image{}, cannotBeAt(t.at, "the workspace has --cow "+text.Path(string(dir)))
		}
	}
	folder, hex := t.workspace.Folder(), image.Hex(t.image.Digest)
	if !slices.Contains(t.head.Images, t.image.Digest) {
		t.head.Images = append(slices.Clip(t.head.Images), t.image.Digest)
		// An earlier workspace of this name may have left its own.
		if err := folder.TrashOverImage(hex); err != nil {
			return backend.Image{}, err
		}
	}
	return backend.Image{Root: t.image.Root, Upper: folder.OverImage(hex), Files: filesForImage(), At: t.at}, nil
}

// furnishHome adds what a task on an image finds in its home to the view and to the root filesystem.
func (t *task) furnishHome(v *visibility.View, root *backend.Image) {
	home := t.project.Home
	var files []sandbox.File
	if t.imageHome != "" {
		home, _ = t.image.Dir(t.imageHome)
		v.Uncover(home)
		files = t.linksInImageHome(home)
	}
	root.KeepsHome = t.coversImageHome()
	links := slices.Clone(files)
	global := filepath.Join("/", home, ".gitconfig")
	for _, file := range t.usersGit.files(global, t.image.Text(global), v.HidesByPolicy) {
		if !slices.ContainsFunc(links, func(link sandbox.File) bool { return link.Path == file.Path }) {
			files = append(files, file)
		}
	}
	for _, file := range files {
		switch {
		case v.ShowsReal(file.Path):
		case v.Blanks(file.Path) && file.Link == "":
			v.StandIns = append(v.StandIns, policy.StandIn{Path: file.Path, Content: file.Content})
		default:
			root.Files = append(root.Files, file)
		}
	}
}

// filesForImage returns the files without which a typical image could neither resolve a host name nor install a
// package.
func filesForImage() (files []sandbox.File) {
	for _, path := range []string{"/etc/hosts", "/etc/resolv.conf"} {
		if content, err := os.ReadFile(path); err == nil {
			files = append(files, sandbox.File{Path: path, Content: string(content)})
		}
	}
	return append(files, sandbox.File{Path: "/etc/apt/apt.conf.d/00ws", Content: aptStaysRoot})
}

// inImage returns argv for a command on an image. If the command is the user's shell, a shell that the image has takes
// its place.
func (t *task) inImage(argv []string) []string {
	isShell := argv[0] == t.project.Getenv("SHELL") || argv[0] == "/bin/bash"
	if t.image == nil || !isShell || !strings.HasPrefix(argv[0], "/") || argv[0] == "/bin/sh" {
		return argv
	}
	const choose = `exec "$(command -v "$0" || command -v bash || echo /bin/sh)" "$@"`
	return append([]string{"/bin/sh", "-c", choose}, argv...)
}
