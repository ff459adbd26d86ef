//go:build linux

package session

import (
	"context"
	"sync"
	"time"

	"github.com/ws/ws/internal/catchup"
	"github.com/ws/ws/internal/project"
)

// recollection checks a workspace's previous catch-up against the real project, in the background.
// That takes a stat for each pending file, so it begins before the journal says whether it is needed.
// The zero value has not begun.
type recollection struct {
	began    time.Time
	previous func() catchup.Previous
	cancel   func()
}

// begin starts the check, in place of any earlier one.
func (r *recollection) begin(ctx context.Context, w project.Workspace) {
	r.stop()
	ctx, r.cancel = context.WithCancel(ctx)
	previous := sync.OnceValue(func() catchup.Previous { return catchup.Recall(ctx, w.Live().Memo()) })
	r.previous = previous
	r.began = time.Now()
	go func() { previous().Holds() }()
}

// stop ends a check that turns out not to be needed.
func (r *recollection) stop() {
	if r.cancel != nil {
		r.cancel()
	}
	*r = recollection{}
}

// isGoodFor reports whether the check will do for a run with this start. It misses what
// changes after it. A run follows that, but only from its start, and not at once.
func (r *recollection) isGoodFor(start time.Time) bool {
	const recent = 100 * time.Millisecond // or the command has had to wait for its turn
	return !r.began.Before(start) && time.Since(r.began) < recent
}
