package model

import (
	"fmt"
	"regexp"
	"strings"
)

// vocabulary is what the user and tasks can do. Each placeholder in capitals stands for a random value.
type vocabulary struct {
	start    string
	commands []string
	paths    []string // few, so that commands keep running into each other
}

// isPlain reports whether the project has no repository.
func (v vocabulary) isPlain() bool { return !strings.HasPrefix(v.start, "git init") }

var files = vocabulary{
	start: "mkdir -p a/a b; printf TEXT > a/a/a; printf TEXT > a/b; printf TEXT > b/a; printf TEXT > c",
	paths: strings.Fields("a a b c c a/a a/b a/b b/a b/a b/b c/a a/a/a a/a/b"),
	commands: []string{
		"echo LINE >> PATH", "echo LINE >> PATH", "echo LINE >> PATH", "printf TEXT > PATH",
		"test -f PATH && sed -i 1iLINE PATH", "test -f PATH && sed -i 1iLINE PATH", "test -f PATH && sed -i 2d PATH",
		"test -f PATH && sed -i '/^[<=>]/d' PATH", "touch -c PATH",
		"test -f PATH && chmod FILEMODE PATH", "test -d PATH && chmod DIRMODE PATH", "chmod DIRMODE .",
		"mkdir -p PATH", "mkdir -p PATH && printf TEXT > PATH/a", "ln -sT nowhere/LINE PATH",
		"rm -f PATH", "rm -rf PATH", "rm -rf PATH; mkdir PATH", "rm -rf PATH; printf TEXT > PATH", "mv -T PATH OTHER",
	},
}

var git = vocabulary{
	start: "git init -q; mkdir d; printf TEXT > a; printf TEXT > b; printf TEXT > d/a; " +
		"git add .; git commit -qm LINE; " +
		"git switch -qc x; echo LINE >> b; git commit -qam LINE; git switch -q main",
	paths: strings.Fields("a b c d/a"),
	commands: []string{
		"echo LINE >> PATH", "sed -i 1iLINE PATH", "echo LINE >> PATH; git add PATH", "git rm -q PATH", "git status",
		"echo LINE >> PATH; git add PATH; git commit -qm LINE", "echo LINE >> PATH; git add PATH; git commit -qm LINE",
		"git commit -q --allow-empty --amend -m LINE", "git reset -q --hard HEAD~", "git reset -q",
		"git branch BRANCH", "git branch BRANCH x", "git branch -qD BRANCH", "git tag -f TAG BRANCH", "git tag -d TAG",
		"git switch -q BRANCH", "git switch -q BRANCH", "git switch -qc BRANCH", "git switch -q --detach BRANCH",
		"git merge -qm LINE BRANCH || git merge --abort", "git rebase -q BRANCH || git rebase --abort",
		"sed -i 1iLINE PATH; git commit -qm LINE PATH",
		"echo LINE >> a; git stash push -qm LINE", "git stash drop -q", "git stash pop -q || git reset -q --hard",
		"git pack-refs --all", "git gc -q", "git reflog expire --expire=now HEAD main x y; git gc -q --prune=now",
		"git branch -qD x; git reflog expire --expire=now HEAD; git gc -q --prune=now",
	},
}

// edits leave a file in place, so that two sides' can merge. Each is followed by the file's path.
var edits = []string{"echo LINE >>", "echo LINE >>", "sed -i 1iLINE", "chmod FILEMODE"}

var placeholder = regexp.MustCompile(`LINE|TEXT|PATH|OTHER|FILEMODE|DIRMODE|BRANCH|TAG`)

func (s *scenario) uniqueLine() string {
	s.lines++
	return fmt.Sprint("line", s.lines)
}

// busyPath returns a path for a command: more often than not, the one that the scenario is dwelling on.
func (s *scenario) busyPath() string {
	if s.focus == "" || s.random.IntN(20) == 0 {
		s.focus = pick(s, s.vocabulary.paths)
	}
	if s.random.IntN(5) < 2 {
		return pick(s, s.vocabulary.paths)
	}
	return s.focus
}

// expand fills in a command's placeholders. Its PATH is the same each time.
func (s *scenario) expand(command string) string {
	path := s.busyPath()
	return placeholder.ReplaceAllStringFunc(command, func(name string) string {
		switch name {
		case "LINE":
			return s.uniqueLine()
		case "TEXT":
			return fmt.Sprintf(`'%s\n%s\n%s\n%s\n'`, s.uniqueLine(), s.uniqueLine(), s.uniqueLine(), s.uniqueLine())
		case "PATH":
			return path
		case "OTHER":
			return pick(s, s.vocabulary.paths)
		case "FILEMODE":
			return pick(s, []string{"600", "644", "755", "666"})
		case "DIRMODE":
			return pick(s, []string{"700", "750", "755"})
		case "BRANCH":
			return pick(s, []string{"main", "x", "y"})
		}
		return pick(s, []string{"v1", "v2"})
	})
}

// script returns a few commands.
func (s *scenario) script() string {
	var commands []string
	for range 1 + s.random.IntN(5) {
		commands = append(commands, s.expand(pick(s, s.vocabulary.commands)))
	}
	return strings.Join(commands, "; ")
}

var writtenLine = regexp.MustCompile(`line\d+`)
