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
	found         string // where it was in the view when the task moved it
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

	usersMoves int // how many there have been
	movesSeen  int // how many of those the running task can see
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
	s.movesSeen = s.usersMoves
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
		s.tell("user: %s", script)
		s.user(script)
	}
	taskPacks := func() {
		s.needTask()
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
		s.refs[i].found = lastMove(s.refs[i].start(), s.refs[i].user[:s.movesSeen]...)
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
		if want, wantsConflict := r.outcome(); result != want || inConflict != wantsConflict {
			s.fail("%+v ends as %s; in conflict: %v", r, result, inConflict)
		}
	}
	s.must(s.fsck())
}

// outcome returns where an apply that prefers the workspace leaves the ref, and whether that takes the preference.
func (r racedRef) outcome() (result string, isConflict bool) {
	if r.task == "" || r.task == r.found {
		return r.users(), false
	}
	return r.task, r.users() != r.found && r.users() != r.task
}
