package workspace

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/review"
)

// Mounted is where a workspace can be opened as a directory.
type Mounted struct {
	Workspace string `json:"workspace"`
	Dir       string `json:"dir"`
	// AutoRun names the pending files that an editor or a shell may run on opening the directory.
	AutoRun []review.Finding `json:"auto_run"`
}

// Mount shows the workspace as an ordinary directory, at dir or with "" at a place of its own choice.
// What is saved there is a change in the workspace, which need not exist yet. A background process serves
// it until Unmount, and is no running task. If the workspace is mounted already, Mount says where. It needs FUSE.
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

// Unmount saves the files that are still open in the workspace's mount, and ends that, or clears
// up after one whose process has died. It returns the directory; "" if there was no mount.
func (w *Workspace) Unmount(ctx context.Context) (string, error) {
	return mount.Stop(ctx, w.inner)
}
