package model

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/workspace"
)

func (s *scenario) userEdits() { s.userRuns(s.script()) }

// session is a shell that is running in a workspace.
type session struct {
	*scenario
	name     string // of its workspace
	commands *io.PipeWriter
	output   *bufio.Reader
	ended    chan error
	start    start
	backend  string
	last     tree // what it last saw, unless the user has raced it
}

// open starts a task. With follow, ws passes the user's edits on to it, at a time of its own choosing.
func (s *scenario) open(name string, follow bool) *session {
	backend := pick(s, s.backends)
	s.tell("ws try -w %s --backend %s", name, backend)
	stdin, commands := io.Pipe()
	output, stdout := io.Pipe()
	task := &session{scenario: s, commands: commands, output: bufio.NewReader(output), ended: make(chan error, 1)}
	task.backend = backend
	task.name = name
	w := s.workspace(name)
	go func() {
		cmd := workspace.Command{Argv: []string{"sh"}, Stdin: stdin, Stdout: stdout, NoFollow: !follow}
		cmd.Sandbox.Backend = backend
		result, err := w.Run(s.t.Context(), cmd)
		if err == nil {
			task.start.conflicts = result.Conflicts
		}
		stdout.CloseWithError(fmt.Errorf("the task ended: %v", err))
		stdin.Close()
		task.ended <- err
	}()
	io.WriteString(commands, "umask 022"+listing)
	return task
}

// look runs a script, if there is one, and returns what the task then sees.
func (task *session) look(script string) tree {
	task.last = task.ask(script, "list")
	return task.last
}

func (task *session) ask(script, question string) tree {
	if script != "" {
		task.tell("  task: %s", script)
		for _, line := range writtenLine.FindAllString(script, -1) {
			task.unapplied[line] = true
		}
		script = quietly(script)
	}
	fmt.Fprintln(task.commands, script+question)
	var text strings.Builder
	for {
		line, err := task.output.ReadString('\n')
		task.must(err)
		if line == "end\n" {
			return parseTree(text.String())
		}
		text.WriteString(line)
	}
}

// close ends the task, and makes what it changed a step of the model.
func (task *session) close(name string, layers ...delta) {
	touched := task.touched()
	task.end()
	task.seal(name, touched, layers)
}

func (task *session) end() {
	task.commands.Close()
	task.must(<-task.ended)
}

// touched returns what the task has written since it began, be it the same again.
func (task *session) touched() delta {
	touched := compare(task.start.stamps, task.ask("", "stamps"))
	maps.DeleteFunc(touched, func(path string, c change) bool {
		// The user's edit gives a path a new stamp too, unless the workspace's own file covers it. Even that file has
		// no stamp once the user has removed its directory, which a live overlay then can't list.
		isCovered := task.start.pending[path].to.kind == "f" && task.live == nil && c.to != node{}
		return task.start.real[path] != task.real[path] && !isCovered
	})
	return touched
}

// seal puts a task's changes in the model of its workspace.
func (task *session) seal(name string, touched delta, layers []delta) {
	adopted := task.start.adopted(touched, layers)
	if task.start.parted {
		adopted = loosen(adopted)
	}
	after := task.spaces[name].with(&layer{changes: adopted, rebased: true})
	for path, c := range adopted {
		if c.from == c.to && c.to.kind == "d" {
			after.contended = append(slices.Clip(after.contended), path)
		}
	}
	for _, changes := range layers {
		task.noteLines(changes)
		if task.start.parted {
			changes = loosen(changes)
		}
		after = after.with(&layer{changes: changes})
	}
	if !task.start.still {
		after.stoodAt = task.start.view[positionFact]
		after.stashes = task.start.view[stashOrder].lines()
	}
	task.record(name, after)
	if now, exists := task.spaces[name]; exists {
		now.left = task.last
		task.spaces[name] = now
	}
}

func (s *scenario) task() { s.runIn(s.anyName(), s.script()) }

func (s *scenario) runIn(name, script string) {
	task := s.open(name, false)
	before := task.begin(name)
	task.close(name, compare(before, task.look(script)))
}

// collide has both sides edit one file, and the task carry on after a sync. Chance alone seldom gets that far.
func (s *scenario) collide() {
	name := s.anyName()
	plain := slices.DeleteFunc(paths(s.real), func(path string) bool { return s.real[path].kind != "f" })
	if len(plain) == 0 {
		return
	}
	s.focus = pick(s, plain)
	edit := func() string { return s.expand(pick(s, edits)) + " " + s.focus }
	s.step(func() { s.runIn(name, edit()) })
	s.step(func() { s.userRuns(edit()) })
	s.step(func() { s.syncIn(name) })
	s.runIn(name, s.script())
}

// racingTask has the user edit in the middle of a run.
func (s *scenario) racingTask() {
	name := s.anyName()
	task := s.open(name, false)
	before := task.begin(name)
	script := s.script()
	if s.random.IntN(16) == 0 {
		script += "; sleep 0.3" // a slow task, whose bases ws records while it runs
	}
	left := task.look(script)
	first := compare(before, left)
	written := compare(task.start.stamps, task.ask("", "stamps"))
	stamps := s.stamps()
	edits := s.userRuns(s.script())
	rewritten := compare(stamps, s.stamps()) // a file that gets the same content again has been touched too

	// What a live overlay shows of those edits is not defined, so the task does only one plain thing more.
	path := pick(s, s.vocabulary.paths)
	before = task.ask("", "peek "+path)
	after := task.ask(fmt.Sprintf("test -f %[1]s && echo %[2]s >> %[1]s", path, s.uniqueLine()), "peek "+path)
	second := delta{}
	task.last = nil
	isExact := task.backend == "snapshot"
	if before[path] != after[path] {
		second[path] = change{from: before[path], to: after[path], unsaved: left[path]}
	}

	deletes := strings.Contains(script, "rm ") || strings.Contains(script, "git ")
	for _, changes := range []delta{first, second} {
		for path, c := range changes {
			_, isRewritten := rewritten[path]
			c.raced = (edits.touches(path) || isRewritten && c.from.kind == "f") && !isExact
			c.uncertain = !isExact && mayHaveBeenSwapped(path, rewritten)
			c.remade = deletes && c.raced && task.start.view[indexFacts+path] == node{}
			c.agreed = c.raced && s.real[path] == c.to
			c.loose = c.raced && c.to.kind == "f" && standsStill(first) // what showed through is no part of its ground
			changes[path] = c
		}
	}
	if now := s.spaces[name]; !isExact {
		now.contended = slices.Concat(now.contended, contended(written, rewritten, edits, left, s.real))
		if second[path].raced {
			now.contended = append(now.contended, path)
		}
		for path := range written { // also if the task wrote what the file had already
			if left[path].kind == "f" && mayHaveBeenSwapped(path, rewritten) {
				now.contended = append(now.contended, path)
			}
		}
		s.spaces[name] = now
	}
	task.close(name, first, second)
	if deletes && !isExact {
		s.noteRemade(name, edits, left)
	}
}

// contended returns the paths whose stamps the user has changed, and that the task has written too, or has taken away
// by replacing a directory. A directory that is one on both sides counts only if the user's edits have changed its
// mode: any new file changes its stamp.
func contended(byTask, byUser, edits delta, tasks, users tree) (both []string) {
	for path := range byUser {
		_, isWritten := byTask[path]
		for dir := filepath.Dir(path); dir != "."; dir = filepath.Dir(dir) {
			was, _, _ := strings.Cut(byTask[dir].from.mode, ",")
			is, _, _ := strings.Cut(byTask[dir].to.mode, ",")
			isWritten = isWritten || was != is
		}
		if isWritten && (tasks[path].kind != "d" || users[path].kind != "d" || edits[path] != change{}) {
			both = append(both, path)
		}
	}
	return both
}

// mayHaveBeenSwapped reports whether a directory that holds a path has new times, and so has the directory around it.
// Moving another directory to that place leaves no more trace than that, so on live files the path has no known base.
func mayHaveBeenSwapped(path string, restamped delta) bool {
	for dir := path; dir != "."; dir = filepath.Dir(dir) {
		if restamped[dir] != (change{}) && restamped[filepath.Dir(dir)] != (change{}) {
			return true
		}
	}
	return false
}

// noteRemade is for a task that deletes a file and makes it again as it was, while the user deletes the real one.
// Either order of the two gives a right result: no file, or one that the task adds. The review tells which it was.
func (s *scenario) noteRemade(name string, edits delta, left tree) {
	status, err := s.workspace(name).Review(s.t.Context(), workspace.ReviewOptions{})
	s.must(err)
	now := s.spaces[name]
	planned, pending := s.planned(status.Review), now.pending()
	added := delta{}
	for path, edit := range edits {
		_, isPending := pending[path]
		replaced := edit.to == node{} && left[path].kind != "" && planned[path] == left[path]
		if replaced && !isPending && !slices.Contains(conflictsIn(status.Review), path) {
			added[path] = change{to: left[path], raced: true}
		}
	}
	now = now.with(&layer{changes: added, rebased: true})
	now.steps[len(now.steps)-1] = now.layers
	s.spaces[name] = now
}
