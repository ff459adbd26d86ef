package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// LongWait is how long a command waits for another command before it tells the user that it is waiting.
const LongWait = 3 * time.Second

// suspendedError means that waiting is no use, because a ws that was stopped, as by Ctrl-Z, is in the way.
type suspendedError struct{ error }

func (e suspendedError) Unwrap() error { return e.error }

// Suspended returns the error for a stopped process that is in the way. held says in words what the process holds.
func Suspended(pid int, held string) error {
	return suspendedError{fault.New(fault.Running, "ws (process %d) is suspended, and holds %s", pid, held).
		Next("let it go on, with fg or: kill -CONT %d", pid)}
}

// IsSuspended reports whether err is from Suspended.
func IsSuspended(err error) bool {
	_, suspended := errors.AsType[suspendedError](err)
	return suspended
}

// lockRequest says which lock to take, and how.
type lockRequest struct {
	file    string // relative to the project's state directory
	what    string // the lock's name in messages
	how     fsx.Hold
	patient bool // wait even for a holder that is suspended
}

func exclusiveLock(file, what string) lockRequest {
	return lockRequest{file: file, what: what, how: fsx.Exclusive}
}

func projectLock(how fsx.Hold) lockRequest {
	return lockRequest{file: "lock", what: "the project's lock", how: how}
}

// openLock opens a lock file. It creates the project's state directory on first use.
func (s *Store) openLock(file string) (*fsx.Lock, error) {
	fsx.Private(s.State)
	path := s.dir + "/" + file
	lock, err := fsx.OpenLock(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = s.makeParentOf(path)
		if err == nil {
			lock, err = fsx.OpenLock(path)
		}
	}
	if _, explained := errors.AsType[*fault.Error](err); err != nil && !explained {
		err = fault.New(fault.Failed, "the state directory %s can't be used: %w", s.State, err).
			Next("make it writable and give it space, or set WS_HOME to another directory")
	}
	return lock, err
}

func (s *Store) makeParentOf(path string) error {
	if !s.Known() {
		if err := s.create(); err != nil {
			return err
		}
	}
	return fsx.MkdirAll(fsx.Disk, fsx.Parent(path))
}

func (s *Store) lock(ctx context.Context, r lockRequest) (*fsx.Lock, error) {
	for {
		lock, err := s.openLock(r.file)
		if err != nil {
			return nil, err
		}
		if err := s.waitFor(ctx, lock, r); err != nil {
			return nil, err
		}
		if !lock.Deleted() {
			return lock, nil
		}
		lock.Release() // a collection deleted the file while we waited
	}
}

func (s *Store) waitFor(ctx context.Context, lock *fsx.Lock, r lockRequest) error {
	began := time.Now()
	said := false
	return lock.Wait(ctx, r.how, func() error {
		if pid := lock.SuspendedHolder(); pid != 0 && !r.patient {
			return Suspended(pid, r.what)
		}
		if !said && time.Since(began) > LongWait {
			said = true
			s.notify("waiting for another ws command in this project")
		}
		return nil
	})
}

// holding calls do while it holds a lock.
func (s *Store) holding(ctx context.Context, r lockRequest, do func() error) error {
	lock, err := s.lock(ctx, r)
	if err != nil {
		return err
	}
	defer lock.Release()
	return do()
}

// LockApplies calls do while it holds the apply lock, so that no other apply is under way. Without this lock, two
// applies could keep making each other's checks stale.
func (s *Store) LockApplies(ctx context.Context, do func() error) error {
	return s.holding(ctx, exclusiveLock("apply-lock", "the right to apply"), do)
}

// LockRealFiles calls do while it holds the real-files lock, so that no other command is changing the real files.
func (s *Store) LockRealFiles(ctx context.Context, do func() error) error {
	return s.holding(ctx, exclusiveLock("change-lock", "the right to change the project"), do)
}

// LockWorkspace calls do while it holds the workspace lock, so that no other command is changing the workspace or
// starting a run in it.
func (s *Store) LockWorkspace(ctx context.Context, workspace string, do func() error) error {
	return s.holding(ctx, exclusiveLock(workspaceLockFile(workspace), fmt.Sprintf("workspace %q", workspace)), do)
}

func workspaceLockFile(workspace string) string { return "turns/" + workspace }

// KeepLayers calls do while no collection can run. Until do returns, undo data stays, and so do layers that no record
// names yet.
func (s *Store) KeepLayers(ctx context.Context, do func() error) error {
	return s.holding(ctx, layersLock(fsx.Shared), do)
}

func layersLock(how fsx.Hold) lockRequest {
	return lockRequest{file: "pin-lock", what: "the project's layers", how: how}
}

// Slot reserves an internal workspace for checks or a replay, and returns its name. Nobody else uses that workspace
// until release is called.
func (s *Store) Slot(use SlotUse) (workspace string, release func(), _ error) {
	for n := 0; ; n++ {
		workspace = string(use) + strconv.Itoa(n)
		lock, err := s.openLock(workspace)
		if err != nil {
			return "", nil, err
		}
		if lock.Try() {
			return workspace, lock.Release, nil
		}
		lock.Close()
	}
}

// IsInternal reports whether a workspace is ws's own, such as one from Slot, and not the user's.
func IsInternal(workspace string) bool { return strings.HasPrefix(workspace, ".") }

// SlotUse says what an internal workspace is for. It is the start of the workspace's name.
type SlotUse string

const (
	ForChecks       SlotUse = ".check-"        // running the checks of an apply or a commit
	ForStrictChecks SlotUse = ".check-strict-" // likewise, on what a task with a strict profile wrote
	ForReplay       SlotUse = ".replay-"       // replaying a task's commits
)

// IsCheck reports whether a workspace is one that checks run in. Its changes are never merged.
func IsCheck(workspace string) bool { return strings.HasPrefix(workspace, string(ForChecks)) }

const scratchPrefix = ".scratch-"

// Scratch makes a temporary directory in the state. If the caller is killed before it calls remove, the collector
// deletes the directory.
func (s *Store) Scratch(ctx context.Context) (dir string, remove func(), _ error) {
	name := "live/" + scratchPrefix + overlay.NewID()
	top := s.dir + "/" + name
	var held *fsx.Lock
	err := s.Update(ctx, func(*Ledger) (err error) {
		if err := fsx.MkdirAll(fsx.Disk, top+"/files"); err != nil {
			return err
		}
		held, err = s.openLock(name + "/lock")
		if err != nil {
			return err
		}
		return held.Share()
	})
	if err != nil {
		return "", nil, err
	}
	return top + "/files", func() {
		_ = fsx.RemoveAll(fsx.Disk, top)
		held.Release()
	}, nil
}
