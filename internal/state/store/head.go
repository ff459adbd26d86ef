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

// Head is a workspace as it is now. A nil Head stands for a workspace that does not exist, and most methods accept one.
type Head struct {
	// Stack holds the workspace's pending changes, oldest layer first.
	Stack overlay.Stack `json:"stack,omitempty"`
	// Step is the number of the latest step.
	Step int `json:"step"`
	// Tip is the number of the journal record of the latest step.
	Tip int64 `json:"tip,omitempty"`
	// Since is the number of a record before which the workspace has no step. It is 0 until the head is first recorded.
	Since int64 `json:"since"`
	// Exit is the exit status of the latest step's command.
	Exit int `json:"exit,omitempty"`
	// Updated is when the head last changed.
	Updated time.Time `json:"updated"`
	// Cow lists the directories that were made writable with --cow.
	Cow []text.Raw `json:"cow,omitempty"`
	// Images lists the digests of the images that the workspace has run on.
	Images []string `json:"images,omitempty"`
	// Boot is the boot in which the layers were last known to be whole.
	Boot Boot `json:"boot,omitzero"`
	// Run is the run that has started and is not sealed yet, or nil.
	Run *Run `json:"run,omitempty"`
	// Base is where git's HEAD was when the workspace got its first changes.
	Base Base `json:"base,omitzero"`
	// Branch is set for a workspace that ws new has made, and for its forks.
	Branch *Branch `json:"branch,omitempty"`
	// Exports has the latest export to each branch, the most recent last.
	Exports []Export `json:"exports,omitempty"`
	// Origin is the artifact that the workspace was pulled from, or nil.
	Origin *Origin `json:"origin,omitempty"`
	// Strictest is the strictest confinement that any run of the workspace has had.
	Strictest Confinement `json:"strictest,omitzero"`
	// WithoutLogins means that the latest run was to see git's state and objects without credentials.
	WithoutLogins bool `json:"without_logins,omitempty"`
	// CatchUp is the layer that the latest run had on top of the stack, if any, so that the task saw the user's later
	// edits. It is no part of the workspace's changes.
	CatchUp overlay.Stack `json:"catch_up,omitempty"`
	// Git holds git's state as the latest run left it, and lies beneath the stack. It is no part of the changes either.
	Git gitdir.Stored `json:"git,omitzero"`
	// Ground is what lies beneath all the other layers.
	Ground ground.Ground `json:"ground,omitzero"`

	// Ending says how the latest command that changed files ended. It is zero if that command succeeded.
	Ending Ending `json:"ending,omitzero"`
	// Dropped lists the files whose changes the user has discarded, but which one of the task's commits changes too.
	Dropped []text.Raw `json:"dropped,omitempty"`
	// Withdrawn lists the source files whose changes the user has discarded. Pending files may have been generated from
	// the discarded versions.
	Withdrawn []text.Raw `json:"withdrawn,omitempty"`
	// MovedOut lists the paths that a task has moved to /tmp, a cache or another place that no apply takes files from.
	MovedOut []text.Raw `json:"moved_out,omitempty"`
	// Copies maps the path of each copy that a task without mounts has worked in to the real directory that was copied.
	Copies map[text.Raw]text.Raw `json:"copies,omitempty"`
	// BeingSaved lists the files that a paused task has emptied or cut short, and still has open. It is never stored.
	BeingSaved []string `json:"-"`
}

// Ending says how a command that changed files ended, so that a review can warn of half-finished work.
type Ending struct {
	Step     int    `json:"step,omitempty"`
	ExitCode int    `json:"exit_code,omitempty"`
	Stopped  string `json:"stopped,omitempty"` // why ws stopped the command, if it did
	// IsOpen means that a checkpoint holds changes of a command that has not ended yet.
	IsOpen bool `json:"open,omitempty"`
}

// after returns the Ending of a head after one more step.
func (e Ending) after(step int, command Command, hasChanges bool) Ending {
	switch {
	case command.IsOwn("checkpoint") && hasChanges:
		return Ending{IsOpen: true}
	case command.IsOwn("checkpoint"), command.IsOwn("sync"), command.IsOwn("undo"), command.IsOwn("revert"):
		return e
	case !hasChanges && !e.IsOpen:
		return e
	case command.ExitCode == 0 && command.Stopped == "":
		return Ending{}
	}
	return Ending{Step: step, ExitCode: command.ExitCode, Stopped: command.Stopped}
}

// Origin describes the artifact that a workspace was pulled from.
type Origin struct {
	From   text.Raw `json:"from"`
	Digest string   `json:"digest"`
	By     string   `json:"by"`
	Key    string   `json:"key,omitempty"`
	Signed bool     `json:"signed,omitempty"` // the artifact has a valid signature by Key
}

// Confinement describes how a run was confined: its profile, the paths hidden beyond the profile's, and its runtime.
type Confinement struct {
	Profile string     `json:"profile,omitempty"`
	Hide    []text.Raw `json:"hide,omitempty"`
	GVisor  bool       `json:"gvisor,omitempty"`
}

// Base says where the project's HEAD was when a workspace got its first changes.
type Base struct {
	Branch text.Raw `json:"branch,omitempty"` // the full name of the ref
	Commit string   `json:"commit,omitempty"`
}

// With returns a copy of h with the given stack, for a workspace at rest. The copy has no run, and none of the layers
// that belong to a run's view: the catch-up, git's state, and any ground that does not outlast a run.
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

// KeepImages adds the images that a later head of the workspace has run on, so that what tasks have written over them
// outlasts a return to h. later may be nil.
func (h *Head) KeepImages(later *Head) {
	if later != nil {
		h.Images = slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.Images, later.Images))))
	}
}

// Layers returns the stack, or nil if h is nil.
func (h *Head) Layers() overlay.Stack {
	if h == nil {
		return nil
	}
	return h.Stack
}

// Mounted returns all the layers that a run of the workspace is to see, lowest first.
func (h *Head) Mounted() overlay.Stack {
	return slices.Concat(h.Ground.Layers, h.Git.Layers(), h.Stack, h.CatchUp)
}

// CaughtUp returns the stack with the catch-up on top: the workspace's changes, as a run builds on them.
func (h *Head) CaughtUp() overlay.Stack { return slices.Concat(h.Stack, h.CatchUp) }

// Shown returns the layers that the run's view showed at the last checkpoint. h must have a run.
func (h *Head) Shown() overlay.Stack {
	if h.Run.Phase == Behind {
		return h.Run.Shown
	}
	return h.Mounted()
}

// Going returns a copy of h that keeps its run and its catch-up, for recording a change while the run goes on.
func (h *Head) Going() *Head {
	next := h.clone()
	next.Updated = time.Now().UTC()
	return next
}

// Began returns h.Base, or the zero Base if h is nil.
func (h *Head) Began() Base {
	if h == nil {
		return Base{}
	}
	return h.Base
}

// Standing returns h.Ground, or the zero Ground if h is nil.
func (h *Head) Standing() ground.Ground {
	if h == nil {
		return ground.Ground{}
	}
	return h.Ground
}

// CopiesAt returns h.Copies with plain strings. The result is never nil.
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

// IsOnlyWarm reports whether the workspace exists only because it has a warm sandbox, and has no step or change.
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
