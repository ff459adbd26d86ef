package session

import (
	"sync"
	"sync/atomic"

	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/sandbox"
)

// earlyLaunch is a sandbox that boots while the journal is read, in the hope that the command will need just such a
// sandbox.
type earlyLaunch struct {
	runtime sandbox.Runtime
	options sandbox.Options
	done    sync.WaitGroup
	box     sandbox.Sandbox // nil if the launch failed
	isTaken atomic.Bool
}

func launchEarly(runtime sandbox.Runtime, options sandbox.Options) *earlyLaunch {
	e := &earlyLaunch{runtime: runtime, options: options}
	e.done.Go(func() {
		e.box, _ = runtime.Launch(options) // if it fails, so will the real launch
	})
	return e
}

// launch returns the early sandbox if it has the given runtime and options, and otherwise launches a new one.
func (e *earlyLaunch) launch(runtime sandbox.Runtime, options sandbox.Options) (sandbox.Sandbox, error) {
	e.done.Wait()
	if e.box == nil || runtime != e.runtime || options != e.options || e.isTaken.Swap(true) {
		return runtime.Launch(options)
	}
	return e.box, nil
}

// drop ends the sandbox, unless it was taken.
func (e *earlyLaunch) drop() {
	e.done.Wait()
	if e.box != nil && !e.isTaken.Swap(true) {
		e.box.Close()
	}
}

func (t *task) launchOptions(isolation control.Isolation) sandbox.Options {
	return sandbox.Options{
		OwnNetwork: needsOwnNetwork(isolation.Runtime, t.policy),
		Foreground: t.command.Foreground,
		AsRoot:     t.image != nil,
	}
}

func needsOwnNetwork(runtime sandbox.Runtime, p policy.Policy) bool {
	return runtime.Mounts() && p.Net != policy.NetHost
}
