//go:build linux

package workspace

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
)

// lock takes one of the project's locks, creating its state on first use.
func (p *Project) lock(ctx context.Context, name string) (*fsx.Lock, error) {
	return p.takeLock(ctx, name, giveUp)
}

// patience says what to do about a suspended ws that holds a lock.
type patience int

const (
	giveUp    patience = iota
	outwaitIt          // for recording what has happened already
)

func (p *Project) takeLock(ctx context.Context, name string, how patience) (*fsx.Lock, error) {
	fsx.Private(p.state)
	lock, err := fsx.OpenLock(p.store.Dir + "/" + name)
	if errors.Is(err, fs.ErrNotExist) {
		if err = p.create(); err == nil {
			lock, err = fsx.OpenLock(p.store.Dir + "/" + name)
		}
	}
	if err != nil {
		if _, explained := errors.AsType[*fault.Error](err); !explained {
			err = fault.New(fault.Failed, "the state directory %s can't be used: %w", p.state, err).
				Next("make it writable and give it space, or set WS_HOME to another directory")
		}
		return nil, err
	}
	began, said := time.Now(), false
	err = lock.Wait(ctx, func() error {
		if pid := lock.SuspendedHolder(); pid != 0 && how == giveUp {
			return newSuspendedError(pid, "the project's lock")
		}
		if !said && time.Since(began) > longWait {
			said = true
			p.notify("waiting for another ws command in this project")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return lock, nil
}

// longWait is how long a command waits for another before it says so.
const longWait = 3 * time.Second

// suspendedError means that waiting is no use: a ws that was stopped, as by Ctrl-Z, is in the way.
type suspendedError struct{ error }

func (e suspendedError) Unwrap() error { return e.error }

func newSuspendedError(pid int, held string) error {
	return suspendedError{fault.New(fault.Running, "ws (process %d) is suspended, and holds %s", pid, held).
		Next("let it go on, with fg or: kill -CONT %d", pid)}
}

func isSuspended(err error) bool {
	_, suspended := errors.AsType[suspendedError](err)
	return suspended
}
