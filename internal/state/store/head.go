package store

import (
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/overlay"
)

// The types in this file are stored, as JSON.

// Head is one workspace. Most methods take a nil Head for one that does not exist.
type Head struct {
	Stack   overlay.Stack `json:"stack,omitempty"`
	Step    int           `json:"step"`
	Tip     int64         `json:"tip,omitempty"` // the record of that step
	Since   int64         `json:"since"`         // no step of it is in an older record; 0 until it is recorded
	Exit    int           `json:"exit,omitempty"`
	Updated time.Time     `json:"updated"`
	Cow     []text.Raw    `json:"cow,omitempty"`
	Images  []string      `json:"images,omitempty"` // the digests of those that it has run on
	Boot    Boot          `json:"boot,omitzero"`    // in which its layers were last known to be whole
	Run     *Run          `json:"run,omitempty"`    // not sealed yet
	Base    Base          `json:"base,omitzero"`
	Origin  *Origin       `json:"origin,omitempty"` // nil unless it was pulled
	// Strictest is the most that any of its runs was kept from.
	Strictest Confinement `json:"strictest,omitzero"`
	// WithoutLogins means that its latest run was to see git's configuration without credentials.
	WithoutLogins bool `json:"without_logins,omitempty"`
	// CatchUp is the layer that the latest run had on top of the stack, if any. It is none of the workspace's changes.
	CatchUp overlay.Stack `json:"catch_up,omitempty"`
	// Git holds git's state as the latest run left it, and lies beneath the stack. It too is none of the changes.
	Git gitdir.Stored `json:"git,omitzero"`
	// Ground is what lies beneath all of those.
	Ground ground.Ground `json:"ground,omitzero"`

	// Ending is how the latest command that changed files ended, unless that was in good order.
	Ending Ending `json:"ending,omitzero"`
	// Dropped are the files whose changes the user has discarded, and that a commit of the task's changes too.
	Dropped []text.Raw `json:"dropped,omitempty"`
	// Withdrawn are sources whose changes the user has discarded. Pending files may have been generated from those.
	Withdrawn []text.Raw `json:"withdrawn,omitempty"`
	// MovedOut are the paths that a task has moved to /tmp, a cache or the like.
	MovedOut []text.Raw `json:"moved_out,omitempty"`
	// Copies has the real directory for each path at which a task without mounts has found a copy of one.
	Copies map[text.Raw]text.Raw `json:"copies,omitempty"`
	// BeingSaved are the files that a paused task has emptied or cut short, and still has open. It is never stored.
	BeingSaved []string `json:"-"`
}

// Ending is how a command that changed files ended.
type Ending struct {
	Step     int    `json:"step,omitempty"`
	ExitCode int    `json:"exit_code,omitempty"`
	Stopped  string `json:"stopped,omitempty"`
	// IsOpen means that a checkpoint has changes of a command which has not ended yet.
	IsOpen bool `json:"open,omitempty"`
}

// after returns the Ending of a head after one more step.
func (e Ending) after(step int, command Command, hasChanges bool) Ending {
	switch {
	case command.IsOwn("checkpoint") && hasChanges:
		return Ending{IsOpen: true}
	case command.IsOwn("checkpoint"), command.IsOwn("sync"), command.IsOwn("undo"), !hasChanges && !e.IsOpen:
		return e
	case command.ExitCode == 0 && command.Stopped == "":
		return Ending{}
	}
	return Ending{Step: step, ExitCode: command.ExitCode, Stopped: command.Stopped}
}

// Origin is the artifact that a workspace was made of.
type Origin struct {
	From   text.Raw `json:"from"`
	Digest string   `json:"digest"`
	By     string   `json:"by"`
	Key    string   `json:"key,omitempty"`
	Signed bool     `json:"signed,omitempty"` // that key's signature holds
}

// Confinement is a profile, and what was hidden beyond that.
type Confinement struct {
	Profile string     `json:"profile,omitempty"`
	Hide    []text.Raw `json:"hide,omitempty"`
	GVisor  bool       `json:"gvisor,omitempty"`
}

// Base is where the project's HEAD was when a workspace got its first changes.
type Base struct {
	Branch text.Raw `json:"branch,omitempty"` // in full
	Commit string   `json:"commit,omitempty"`
}

// With returns a copy of h that has the given stack, and neither a run nor any other part of a view.
func (h *Head) With(stack overlay.Stack) *Head {
	next := Head{}
	if h != nil {
		next = *h
	}
	next.Stack = stack
	next.Run = nil
	next.CatchUp = nil
	next.Git = gitdir.Stored{}
	next.Ground = next.Ground.Lasting()
	next.Updated = time.Now().UTC()
	return &next
}

// Layers returns the stack.
func (h *Head) Layers() overlay.Stack {
	if h == nil {
		return nil
	}
	return h.Stack
}

// Mounted returns the layers that a run of it is to see.
func (h *Head) Mounted() overlay.Stack {
	return slices.Concat(h.Ground.Layers, h.Git.Layers(), h.Stack, h.CatchUp)
}

// CaughtUp returns the layers whose entries are the workspace's changes, as that run is to build on them.
func (h *Head) CaughtUp() overlay.Stack { return slices.Concat(h.Stack, h.CatchUp) }

// Shown returns the layers that the view of its run showed at the last checkpoint.
func (h *Head) Shown() overlay.Stack {
	if h.Run.Phase == Behind {
		return h.Run.Shown
	}
	return h.Mounted()
}

// Going returns a copy of h, with its run and its catch-up, for recording what happens while that goes on.
func (h *Head) Going() *Head {
	next := h.clone()
	next.Updated = time.Now().UTC()
	return next
}

// Began returns its base; zero if it has none.
func (h *Head) Began() Base {
	if h == nil {
		return Base{}
	}
	return h.Base
}

// Standing returns its ground; zero if it has none.
func (h *Head) Standing() ground.Ground {
	if h == nil {
		return ground.Ground{}
	}
	return h.Ground
}

// CopiesAt returns its Copies as plain strings.
func (h *Head) CopiesAt() map[string]string {
	copies := map[string]string{}
	if h != nil {
		for copied, real := range h.Copies {
			copies[string(copied)] = string(real)
		}
	}
	return copies
}

// LastStep returns the number of the latest step; 0 if there is none.
func (h *Head) LastStep() int {
	if h == nil {
		return 0
	}
	return h.Step
}

// IsOnlyWarm reports whether the workspace is there for nothing but a sandbox that is kept.
func (h *Head) IsOnlyWarm() bool {
	return h.HasRun() && h.Run.Warm && h.Run.Quiet && h.Step == 0 && len(h.Stack) == 0
}

// HasRun reports whether a run has started and is not sealed yet.
func (h *Head) HasRun() bool { return h != nil && h.Run != nil }

func (h *Head) clone() *Head {
	if h == nil {
		return nil
	}
	copied := *h
	copied.Stack = slices.Clone(h.Stack)
	copied.CatchUp = slices.Clone(h.CatchUp)
	copied.Images = slices.Clone(h.Images)
	copied.Cow = slices.Clone(h.Cow)
	copied.Copies = maps.Clone(h.Copies)
	if h.Run != nil {
		run := *h.Run
		copied.Run = &run
	}
	return &copied
}
