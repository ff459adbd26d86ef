//go:build linux

package model

import (
	"os"
	"time"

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
	deadline := time.Now().Add(time.Minute)
	task.passOnAll(deadline)
	for {
		status, err := task.workspace(task.name).Review(task.t.Context(), workspace.ReviewOptions{})
		task.must(err)
		differences := task.viewDifferences(task.name, status, task.look(""))
		if len(differences) == 0 {
			return conflictsIn(status.Review)
		}
		if time.Now().After(deadline) {
			task.fail("from what applying %s would give to what the running task sees:%v", task.name, differences)
		}
		task.passOnAll(deadline)
	}
}

// passOnAll makes a file and takes it away again, and waits for the task to be told of that.
// Changes are passed on in order.
func (task *session) passOnAll(deadline time.Time) {
	marker := task.dir + "/marker"
	isSeen := func(text string) bool { return task.ask("", "peek marker")["marker"].content == text }
	task.must(os.WriteFile(marker, []byte("old\n"), 0o644))
	for _, text := range []string{"old\n", "new\n", ""} {
		task.must(os.WriteFile(marker+".new", []byte(text), 0o644))
		task.must(os.Rename(marker+".new", marker))
		if text == "" {
			task.must(os.Remove(marker))
		}
		for !isSeen(text) {
			if time.Now().After(deadline) {
				task.fail("the user's save of %q has not reached the task", text)
			}
		}
	}
}
