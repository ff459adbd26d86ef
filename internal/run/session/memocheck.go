package session

import (
	"context"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/state/project"
)

// memoCheck compares the memo of a workspace's previous catch-up with the real project, in the background.
// That takes a stat for each pending file, so it begins before the journal says whether it is needed.
// The zero value has not begun.
type memoCheck struct {
	began     time.Time
	fileClock int64 // as it was then, which may be a little earlier
	previous  func() catchup.Previous
	cancel    func()
}

// begin starts the check, in place of any earlier one.
func (c *memoCheck) begin(ctx context.Context, w project.Workspace) {
	c.stop()
	ctx, c.cancel = context.WithCancel(ctx)
	previous := sync.OnceValue(func() catchup.Previous { return catchup.Recall(ctx, w.Folder().Memo()) })
	c.previous = previous
	c.began = time.Now()
	c.fileClock = fsx.AdvanceFileClock(w.Project.OwnDirs()...)
	go func() { previous().Holds() }()
}

// renew begins again, unless the check is recent, and later than the journal's last record.
// A check misses later edits, and a run does not follow those at once.
func (c *memoCheck) renew(ctx context.Context, w project.Workspace, lastRecord time.Time) {
	const recent = 100 * time.Millisecond // it takes longer only if the command has waited for its turn
	if c.began.Before(lastRecord) || time.Since(c.began) > recent {
		c.begin(ctx, w)
	}
}

// stop ends a check that turns out not to be needed.
func (c *memoCheck) stop() {
	if c.cancel != nil {
		c.cancel()
	}
	*c = memoCheck{}
}
