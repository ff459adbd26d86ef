//go:build linux

package model

import (
	"errors"
	"os"
	"time"

	"github.com/ws/ws/internal/follow"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/workspace"
)

// liveTask keeps one task running through checkpoints, the user's edits, and operations under --live.
func (s *scenario) liveTask() {
	name := s.anyName()
	task := s.open(name, true)
	task.name = name
	s.live = task
	defer func() { s.live = nil }()
	for range 3 {
		task.start.conflicts = task.awaitView()
		before := task.begin(name)
		changes := compare(before, task.look(s.script()))
		touched := task.touched()
		s.tell("ws checkpoint -w %s", name)
		_, err := s.workspace(name).Checkpoint(s.t.Context(), "")
		s.must(err)
		task.seal(name, touched, []delta{changes})
		s.operations++
		s.checkReview(name)
		pick(s, []func(){s.userEdits, s.userEdits, s.apply, s.apply, s.discard, s.rewind, s.sync, s.undo})()
		s.operations++
		s.wantReal("that")
		s.noteApplied()
		s.checkReview(name)
	}
	conflicts := task.awaitView()
	task.begin(name)
	task.commands.Close()
	task.must(<-task.ended)
	task.start.conflicts = conflicts
	s.record(name, s.spaces[name])
}

// awaitView waits until the running task sees the files that applying would give, and
// ws has nothing more to pass on. It returns the conflicts.
func (task *session) awaitView() []string {
	deadline := time.Now().Add(20 * time.Second)
	task.passOnAll()
	for {
		status, err := task.workspace(task.name).Review(task.t.Context(), workspace.ReviewOptions{})
		task.must(err)
		differences := task.viewDifferences(task.name, status, task.ask("", "list"))
		if len(differences) == 0 {
			return conflictsIn(status.Review)
		}
		if time.Now().After(deadline) {
			task.fail("from what applying %s would give to what the running task sees:%v", task.name, differences)
		}
		task.passOnAll()
	}
}

// passOnAll returns once the follower has passed on all that it can, as it does for a command that joins.
func (task *session) passOnAll() {
	p, err := project.Open(project.Options{Dir: task.dir, Project: ".", Env: task.env})
	task.must(err)
	w := project.Workspace{Project: p, Name: task.name}
	for !fsx.Probe(w.Live().HurrySocket()).Exists() {
		task.ask("", "peek .")
	}
	// With no change of the user's, the follower would not look whether the task has settled a conflict.
	task.must(errors.Join(os.WriteFile(task.dir+"/marker", nil, 0o644), os.Remove(task.dir+"/marker")))
	follow.Hurry(task.t.Context(), w, follow.Everywhere)
}
