package session

import (
	"context"

	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Snapshot returns the snapshot that a run of cmd would lie on, in a workspace with no changes, and runs nothing. It
// returns the zero Ground if such a run would lie on the real files. The caller must keep layers from being collected.
func Snapshot(ctx context.Context, w project.Workspace, cmd Command) (ground.Ground, error) {
	t, err := newTask(w, cmd)
	if err != nil {
		return ground.Ground{}, err
	}
	t.head = &store.Head{}
	v := visibility.Of(t.project, t.policy, nil).WithStandIns(t.credentials, t.loginStandIns())
	if err := t.chooseIsolations(); err != nil || !t.wantsSnapshot(v) {
		return ground.Ground{}, err
	}
	source, err := t.groundSource(v)
	if err != nil {
		return ground.Ground{}, err
	}
	return source.Lay(ctx, ground.Ground{}, nil, true)
}
