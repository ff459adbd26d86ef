package model

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/workspace"
)

// liveTask keeps one task running through checkpoints, the user's edits, and operations under --live.
func (s *scenario) liveTask() {
	name := s.anyName()
	task := s.open(name, true)
	s.live = task
	defer func() { s.live = nil }()
	var left tree
	arrived := map[string]bool{}
	for range 3 {
		task.start.conflicts = task.awaitView()
		before := task.begin(name)
		noteArrivals(arrived, left, before)
		left = task.look(s.script())
		changes := doubtTakenBack(compare(before, left), arrived)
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
	task.end()
	task.start.conflicts = conflicts
	s.record(name, s.spaces[name])
}

// noteArrivals adds the lines that ws has written into a running task's view, which was left and is now.
func noteArrivals(arrived map[string]bool, left, now tree) {
	for path, was := range left {
		for _, line := range now[path].lines() {
			arrived[line] = arrived[line] || !slices.Contains(was.lines(), line)
		}
	}
}

// doubtTakenBack marks the changes that remove a line which has arrived in the same run. A program that writes back a
// file which it had read earlier does just that.
func doubtTakenBack(changes delta, arrived map[string]bool) delta {
	for path, c := range changes {
		isTakenBack := func(line string) bool { return arrived[line] && !slices.Contains(c.to.lines(), line) }
		c.uncertain = c.to.kind == "f" && slices.ContainsFunc(c.from.lines(), isTakenBack)
		changes[path] = c
	}
	return changes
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

// passOnAll returns once the follower has passed on all that it can.
func (task *session) passOnAll() {
	task.ask("", "peek .") // the task has begun, so it has a follower
	task.hurry()           // the first flush makes ws record the real files, and the marker must not come before that
	// With no change of the user's, the follower would not look whether the task has settled a conflict.
	task.must(errors.Join(os.WriteFile(task.dir+"/marker", nil, 0o644), os.Remove(task.dir+"/marker")))
	task.hurry()
}

// hurry waits for the follower, as a command that joins the task does. But hurry doesn't give up on a slow machine.
func (task *session) hurry() {
	isLate := true
	w := task.inner(func(string) { isLate = true })
	for isLate {
		isLate = false
		follow.Flush(task.t.Context(), w, follow.Everywhere)
	}
}

func (task *session) inner(notify func(string)) project.Workspace {
	p, err := project.Open(project.Options{Dir: task.dir, Project: ".", Env: task.env, Notify: notify})
	task.must(err)
	return project.Workspace{Project: p, Name: task.name}
}
