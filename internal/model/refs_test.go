//go:build linux

package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/workspace"
)

// A ref has one of these commits, or none. No commit contains another, so no move can stand for another.
const (
	noCommit     = "none"
	staleCommit  = "stale" // in packed-refs, beneath a loose ref
	startCommit  = "start"
	tasksCommit  = "task"
	usersCommit  = "user"
	secondCommit = "second"
)

// racedRef is a ref, and what each side does to it. A move is a commit, or "" to leave it alone.
type racedRef struct {
	name          string
	packed, loose string // how it is stored at first
	task          string
	user          [2]string
	taskMovedLast bool
}

func (r racedRef) start() string { return lastMove(noCommit, r.packed, r.loose) }
func (r racedRef) users() string { return lastMove(r.start(), r.user[0], r.user[1]) }

func lastMove(commit string, moves ...string) string {
	for _, move := range moves {
		if move != "" {
			commit = move
		}
	}
	return commit
}

// refScenario has both sides move, delete and pack refs in any order. Packing changes
// how a ref is stored and not its value, so it must neither make a change nor hide one.
type refScenario struct {
	*scenario
	refs    []racedRef
	commits map[string]string // by object, which of the above it is
	task    *session          // nil while none is running

	usersMoves, tasksPacks int // how many there have been
	userPackedInRun        bool
	logsExpired            bool
}

func playRefs(base *scenario, length int) {
	s := &refScenario{scenario: base, commits: map[string]string{}}
	for i := range length {
		s.refs = append(s.refs, s.someRef(i))
	}
	s.makeRepository()
	s.needTask()
	for _, event := range s.someEvents() {
		s.operations++
		event()
	}
	s.endTask()
	s.checkApply()
}

func (s *refScenario) someRef(number int) racedRef {
	// Git removes a directory with its last loose ref.
	form := pick(s.scenario, []string{"refs/heads/r%d", "refs/tags/r%d", "refs/heads/r%d/only"})
	stored := pick(s.scenario, [][2]string{{}, {"", startCommit}, {startCommit, ""}, {staleCommit, startCommit}})
	r := racedRef{name: fmt.Sprintf(form, number), packed: stored[0], loose: stored[1]}
	r.task = pick(s.scenario, []string{"", "", tasksCommit, noCommit})
	r.user[0] = pick(s.scenario, []string{"", usersCommit, noCommit})
	r.user[1] = pick(s.scenario, []string{"", "", secondCommit, noCommit, r.start()})
	if r.task == noCommit && r.start() == noCommit {
		r.task = ""
	}
	return r
}

func (s *refScenario) makeRepository() {
	s.user("git init -q; git commit -q --allow-empty -m first")
	for _, commit := range []string{staleCommit, startCommit, tasksCommit, usersCommit, secondCommit} {
		object := s.user("git commit-tree -m " + commit + " HEAD^{tree}")
		s.commits[object] = commit
		s.user("git tag " + commit + " " + object)
	}
	s.user(s.moving(func(r racedRef) string { return r.packed }))
	s.user("git pack-refs --all")
	s.user(s.moving(func(r racedRef) string { return r.loose }))
}

// moving returns a command that makes one move of each ref.
func (s *refScenario) moving(moveOf func(racedRef) string) string {
	var updates strings.Builder
	for _, r := range s.refs {
		switch move := moveOf(r); move {
		case "":
		case noCommit:
			fmt.Fprintf(&updates, `delete %s\n`, r.name)
		default:
			fmt.Fprintf(&updates, `update %s %s\n`, r.name, s.objectOf(move))
		}
	}
	return "printf '" + updates.String() + "' | git update-ref --stdin"
}

func (s *refScenario) objectOf(commit string) string {
	for object, name := range s.commits {
		if name == commit {
			return object
		}
	}
	return ""
}

func (s *refScenario) user(script string) string {
	out, err := s.shell(s.dir, script)
	if err != nil {
		s.fail("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(out)
}

func (s *refScenario) needTask() {
	if s.task != nil {
		return
	}
	s.task = s.open("default", false)
	s.task.ask("", "echo end") // the run has begun
	if s.random.IntN(3) == 0 {
		s.task.ask("sleep 0.3", "echo end") // long enough for ws to note the refs
	}
}

func (s *refScenario) endTask() {
	if s.task != nil {
		s.tell("the task ends")
		s.task.commands.Close()
		s.must(<-s.task.ended)
		s.task = nil
	}
}

// someEvents returns both sides' moves, some packing and some ends of runs, in any order.
func (s *refScenario) someEvents() []func() {
	userMoves := func() {
		s.tell("user: move %d", s.usersMoves+1)
		s.user(s.moving(func(r racedRef) string { return r.user[s.usersMoves] }))
		s.usersMoves++
	}
	userPacks := func() {
		script := s.somePacking()
		s.userPackedInRun = s.userPackedInRun || s.task != nil
		s.tell("user: %s", script)
		s.user(script)
	}
	taskPacks := func() {
		s.needTask()
		s.tasksPacks++
		s.task.ask(s.somePacking(), "echo end")
	}
	events := []func(){s.taskMoves, userMoves, userMoves, s.endTask}
	for range 1 + s.random.IntN(3) {
		events = append(events, pick(s.scenario, []func(){taskPacks, taskPacks, userPacks}))
	}
	s.random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	return events
}

func (s *refScenario) somePacking() string {
	if s.random.IntN(4) > 0 {
		return pick(s.scenario, []string{"git pack-refs --all", "git gc -q"})
	}
	s.logsExpired = true
	return "git reflog expire --expire=now --all; git gc -q"
}

func (s *refScenario) taskMoves() {
	s.needTask()
	s.tell("  task: move")
	script := s.moving(func(r racedRef) string { return r.task })
	answer := s.task.ask("", script+` 2>&1 | sed 's/^/line error:/'; echo end`)
	if failure := answer["error"].content; failure != "" {
		s.fail("the task's git failed: %s", failure)
	}
	for i := range s.refs {
		s.refs[i].taskMovedLast = s.usersMoves == 2 || s.usersMoves == 1 && s.refs[i].user[1] == ""
	}
}

func (s *refScenario) checkApply() {
	w := s.workspace("default")
	reviewed, err := w.Review(s.t.Context(), workspace.ReviewOptions{})
	s.must(err)
	conflicts := conflictsIn(reviewed.Review)
	_, err = w.Apply(s.t.Context(), workspace.ApplyOptions{Prefer: "workspace"})
	s.must(err)
	results := map[string]string{}
	for line := range strings.Lines(s.user("git for-each-ref")) {
		words := strings.Fields(line)
		results[words[2]] = s.commits[words[0]]
	}
	for _, r := range s.refs {
		result := lastMove(noCommit, results[r.name])
		inConflict := slices.Contains(conflicts, ".git/"+r.name)
		if !r.mayEndAs(result, inConflict) && !s.isStatedLimit(r, result) {
			s.fail("%+v ends as %s; in conflict: %v", r, result, inConflict)
		}
	}
	s.must(s.fsck())
}

// mayEndAs reports whether an apply that prefers the workspace may leave a ref at some commit.
func (r racedRef) mayEndAs(result string, inConflict bool) bool {
	switch {
	case inConflict:
		// The task may have packed a commit of the user's, which is then the workspace's side.
		return result == r.task || r.user != [2]string{} && (r.task == "" || result == r.user[0])
	case r.task == "":
		return result == r.users()
	case result == r.task:
		return r.users() == r.task || r.users() == r.start() || r.taskMovedLast || r.users() == noCommit
	}
	bothDidIt := slices.Contains(r.user[:], r.task)
	return bothDidIt && result == r.users()
}

// isStatedLimit reports whether a wrong result is one that docs/guarantees.md names. In each, the files
// that the run left are the same as after other moves, for which the result is right.
func (s *refScenario) isStatedLimit(r racedRef, result string) bool {
	lostLog := s.logsExpired || r.user[0] == noCommit
	hasLog := strings.HasPrefix(r.name, "refs/heads/") && !lostLog
	switch {
	case r.task == "":
		cameBack := r.users() == r.start() && result == r.user[0]
		return cameBack && s.userPackedInRun
	case hasLog || result != r.users():
		return false
	}
	return r.task == noCommit && s.userPackedInRun || s.tasksPacks > 1 && r.user != [2]string{}
}
