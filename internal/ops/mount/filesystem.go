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

// filesystem is the state that all the nodes of a mount share.
type filesystem struct {
	point   string     // the mount point
	mu      sync.Mutex // held for each request; it guards the nodes too
	tree    *union.Tree
	drafts  map[*node]bool // the nodes that have a draft
	nodes   uint64         // the number of nodes made so far
	callers callers
	root    *node

	// These are explained in cache.go and settle.go. The locks are taken in the order settling, renaming, mu.
	settling    sync.Mutex // held until corrections have been sent
	renaming    sync.Mutex // held until go-fuse has moved a renamed node
	wake        chan struct{}
	corrections []correction
	doubted     map[slot]bool // the names that the next settle must look at again
	own         map[slot]bool // those of them that have been changed through the mount
	rootVersion version
	announcer   *announcer
}

func newFilesystem(tree *union.Tree, point string) *filesystem {
	f := &filesystem{point: point, tree: tree, drafts: map[*node]bool{}}
	f.doubted = map[slot]bool{}
	f.own = map[slot]bool{}
	f.root = &node{fs: f}
	f.wake = make(chan struct{}, 1)
	f.announcer = newAnnouncer(f)
	return f
}

// serve carries out one request, unless the request comes from a task.
func (f *filesystem) serve(ctx context.Context, request func() error) syscall.Errno {
	// The caller is checked before the lock is taken, because the lock's holder may be waiting for that very task to
	// pause.
	caller, known := fuse.FromContext(ctx)
	if known && f.callers.isTask(caller.Pid) {
		return syscall.EACCES
	}
	return f.locked(request)
}

// locked carries out one request under the lock, and converts its error to an errno. Requests about a file that is open
// already come here directly, without serve's check of the caller.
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

// callers caches, for a moment, which processes are tasks. A task must not use a mount, through which it would see
// hidden files and other workspaces.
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
