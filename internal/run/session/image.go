package session

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/image"
	"github.com/ws/ws/internal/state/project"
)

// Images returns the cache of container images, which all projects share.
func Images(p *project.Project) image.Cache {
	return image.Cache{Dir: p.Store.Images(), Progress: p.Progress("fetching the image (MiB)")}
}

// openImage fetches and opens the command's image, if it has one. No lock of the project is held meanwhile.
func (t *task) openImage(ctx context.Context) (release func(), err error) {
	if t.policy.Image == "" {
		return func() {}, nil
	}
	t.image, err = Images(t.project).Open(ctx, t.policy.Image)
	if err != nil {
		return nil, err
	}
	t.record.Image = t.image.Digest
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
	folder, hex := t.workspace.Folder(), image.Hex(t.image.Digest)
	if !slices.Contains(t.head.Images, t.image.Digest) {
		t.head.Images = append(slices.Clip(t.head.Images), t.image.Digest)
		// An earlier workspace of this name may have left its own.
		if err := folder.TrashOverImage(hex); err != nil {
			return backend.Image{}, err
		}
	}
	return backend.Image{Root: t.image.Root, Upper: folder.OverImage(hex), Files: filesForImage()}, nil
}

// filesForImage returns the files without which a typical image could neither resolve a host name nor install a
// package.
func filesForImage() (files []sandbox.File) {
	for _, path := range []string{"/etc/hosts", "/etc/resolv.conf"} {
		if content, err := os.ReadFile(path); err == nil {
			files = append(files, sandbox.File{Path: path, Content: string(content)})
		}
	}
	// apt checks that it has become another user, and the sandbox may have no other user.
	return append(files, sandbox.File{Path: "/etc/apt/apt.conf.d/00ws", Content: "APT::Sandbox::User \"root\";\n"})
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
