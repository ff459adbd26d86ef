package workspace

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/review"
)

// Mounted says where a workspace can be opened as a directory.
type Mounted struct {
	Workspace string `json:"workspace"`
	Dir       string `json:"dir"`
	// AutoRun has a finding for each pending file that an editor or a shell may run on opening the directory. Such a
	// program would run outside the sandbox.
	AutoRun []review.Finding `json:"auto_run"`
}

// Mount shows the workspace as an ordinary directory, so that any editor can open it. A file that is saved there
// becomes a change in the workspace, which need not exist yet. If dir is "", Mount chooses the directory. If the
// workspace is mounted already, Mount returns that directory.
//
// Mount needs FUSE. A background process serves the directory until Unmount, and does not count as a running task.
func (w *Workspace) Mount(ctx context.Context, dir string) (Mounted, error) {
	status, err := w.Review(ctx, ReviewOptions{})
	if err != nil {
		return Mounted{}, err
	}
	mounted := Mounted{Workspace: w.Name(), AutoRun: []review.Finding{}}
	for _, finding := range status.Findings {
		isOutside := filepath.IsAbs(finding.Path) || strings.HasPrefix(finding.Path, "~/")
		if finding.Rule == "auto-run" && !isOutside {
			mounted.AutoRun = append(mounted.AutoRun, finding)
		}
	}
	mounted.Dir, err = mount.Start(ctx, w.inner, dir)
	return mounted, err
}

// Unmount saves the files that are still open in the workspace's mount, and removes the mount. It also clears up a
// mount whose background process has died. It returns the directory, or "" if there was no mount.
func (w *Workspace) Unmount(ctx context.Context) (string, error) {
	return mount.Stop(ctx, w.inner)
}
