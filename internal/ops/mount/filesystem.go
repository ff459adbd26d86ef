package mount

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/ops/union"
	"github.com/ws/ws/internal/sandbox/native"
)

// filesystem is what the nodes of a mount share.
type filesystem struct {
	point   string     // where it is mounted
	mu      sync.Mutex // held for each request; it guards the nodes too
	tree    *union.Tree
	drafts  map[*node]bool // the nodes that have one
	nodes   uint64         // how many have been made
	callers callers
}

// serve carries out one request.
func (f *filesystem) serve(ctx context.Context, request func() error) syscall.Errno {
	// This comes before the lock, whose holder may be waiting for that very task to pause.
	caller, known := fuse.FromContext(ctx)
	if known && f.callers.isTask(caller.Pid) {
		return syscall.EACCES
	}
	return f.locked(request)
}

// locked is serve for a request about a file that is open already.
func (f *filesystem) locked(request func() error) syscall.Errno {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := request()
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return 0
	case isErrno:
		return errno
	case errors.Is(err, fault.Running):
		return syscall.EBUSY
	}
	return syscall.EIO
}

// callers remembers for a moment which processes are tasks. A task must not use a mount:
// it would see hidden files and other workspaces through it.
type callers struct {
	mu      sync.Mutex
	tasks   map[uint32]bool
	expires time.Time
}

func (c *callers) isTask(pid uint32) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().After(c.expires) {
		c.tasks = map[uint32]bool{}
		c.expires = time.Now().Add(union.Freshness)
	}
	isTask, known := c.tasks[pid]
	if !known {
		isTask = native.IsTask(int(pid))
		c.tasks[pid] = isTask
	}
	return isTask
}
