package project

import (
	"sync/atomic"
	"time"
)

// Notify passes a message to the user, through Options.Notify.
func (p *Project) Notify(message string) {
	if p.options.Notify != nil {
		p.options.Notify(message)
	}
}

// WarnOnce is like Notify, but gives only one message for each topic, in any project. It is for facts about the
// machine.
func (p *Project) WarnOnce(topic, message string) {
	if p.options.Notify != nil && p.Store.FirstWarning(topic) {
		p.Notify(message)
	}
}

// Progress returns the function to which one piece of work reports its progress. It returns nil if Options has no
// Progress.
func (p *Project) Progress(what string) func(done, total int) {
	if p.options.Progress == nil {
		return nil
	}
	r := &progressReporter{listener: func(done, total int) { p.options.Progress(what, done, total) }}
	r.last.Store(-1)
	return r.report
}

// progressReporter calls the listener from a goroutine of its own. The work may hold locks, and the listener may call
// back into ws and wait for the same locks. In that case the work goes on without waiting for the listener.
type progressReporter struct {
	listener func(done, total int)
	last     atomic.Int64 // the step that was last passed on
	busy     atomic.Bool
}

const (
	progressSteps = 200
	// listenerTime is how long the work waits for the listener to return.
	listenerTime = 100 * time.Millisecond
)

func (r *progressReporter) report(done, total int) {
	step := int64(done) * progressSteps / int64(max(total, 1))
	if step == r.last.Load() || !r.busy.CompareAndSwap(false, true) {
		return
	}
	r.last.Store(step)
	returned := make(chan struct{})
	go func() {
		r.listener(done, total)
		r.busy.Store(false)
		close(returned)
	}()
	select {
	case <-returned:
	case <-time.After(listenerTime):
	}
}
