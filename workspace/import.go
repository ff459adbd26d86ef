package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/importing"
	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/run/session"
)

// Imported is what Import has copied.
type Imported struct {
	Digest string `json:"digest"` // the image's
	Path   string `json:"path"`   // the directory in the image, for Sandbox.At
	Files  int    `json:"files"`  // with links, and without directories
	Bytes  int64  `json:"bytes"`
}

// Import copies a directory of an OCI image, with its .git, into the project. The project's directory must be empty, so
// name it in Options.Project. If path is "", Import takes the image's WORKDIR. If Import fails, the directory is empty.
//
// Open the project again afterwards, since a Project remembers whether it has a repository.
func (p *Project) Import(ctx context.Context, image, path string) (Imported, error) {
	defer mount.AwaitAll(p.inner)
	done, err := importing.Import(ctx, p.inner, image, path)
	return Imported(done), err
}

// PathInImage returns the path at which a sandbox shows the project, besides the real path: Sandbox.At or its image's
// WORKDIR, with links resolved. It returns "" if there is no such path. It fetches the image if necessary.
func (w *Workspace) PathInImage(ctx context.Context, sandbox Sandbox) (string, error) {
	return session.At(ctx, w.inner, *sandbox.overrides())
}
