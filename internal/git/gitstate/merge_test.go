package gitstate

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/index"
)

// The commits of the tests. Each is named by a letter, which stands for a whole object name:
//
//	r ── b ─┬─ t        b is the base; t is the task's, and u the user's
//	        └─ u ── v   v is the task's, on top of the user's
//	x                   x is gone from the repository
var parents = map[string]string{"b": "r", "t": "b", "u": "b", "v": "u"}

// object returns the name of a commit, and "" for none.
func object(letter string) string {
	if letter == "" {
		return ""
	}
	return strings.Repeat(hex.EncodeToString([]byte(letter)), 20)
}

type history struct{}

func (history) Contains(commit, ancestor string) bool {
	for _, letter := range []string{"r", "b", "t", "u", "v"} {
		for at := letter; object(letter) == commit && at != ""; at = parents[at] {
			if object(at) == ancestor {
				return true
			}
		}
	}
	return false
}

func (h history) MergeBase(a, b string) string {
	for _, letter := range []string{"v", "u", "t", "b", "r"} {
		if h.Contains(a, object(letter)) && h.Contains(b, object(letter)) {
			return object(letter)
		}
	}
	return ""
}

func (history) CommitOf(name string) string             { return name }
func (history) AreWhole(objects ...string) bool         { return !slices.Contains(objects, object("x")) }
func (history) AreWholeWithout(Support) bool            { return false }
func (history) MergeStaged(_ string, x Indexes) Indexes { return x }

func merge(base, task, real State, prefer diff.Side) Merged {
	return Merge(base, task, real, Options{Objects: history{}, Prefer: func(string) diff.Side { return prefer }})
}

// state makes one from words such as "main=b", "HEAD=main", "HEAD=t", "stash=bt", "staged=f:b,g:t" and "NAME:=TEXT".
func state(words string) State {
	v := State{}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		switch {
		case strings.HasSuffix(name, ":"):
			v[strings.TrimSuffix(name, ":")] = strings.ReplaceAll(value, "|", "\n") + "\n"
		case value == "":
		case strings.HasPrefix(name, "logs/"):
			v[name] = logThrough(value)
		case strings.HasSuffix(name, "HEAD") && len(value) > 1:
			v[name] = HEAD{Branch: "refs/heads/" + value}.Part()
		case strings.HasSuffix(name, "HEAD"):
			v.SetValue(name, object(value))
		case name == "stash":
			v.SetValue(stashRef, object(value[len(value)-1:]))
			v[stashLog] = logThrough(value)
		case name == "staged":
			v["index"] = staging(value)
		case strings.Contains(name, "refs/"):
			v.SetValue(name, object(value))
		default:
			v.SetValue("refs/heads/"+name, object(value))
		}
	}
	m := merger{Merged: Merged{State: v}}
	m.settleHEADs()
	return v
}

func logThrough(letters string) string {
	var lines []string
	for _, letter := range letters {
		lines = append(lines, "- "+object(string(letter))+" who 1 +0000\tmessage\n")
	}
	rechain(lines)
	return strings.Join(lines, "")
}

func staging(files string) string {
	x := index.Index{HashSize: 20}
	for file := range strings.SplitSeq(files, ",") {
		if name, letter, _ := strings.Cut(file, ":"); letter != "" {
			x.Entries = append(x.Entries, index.NewEntry(name, 0o100644, strings.Repeat(letter, 20)))
		}
	}
	x.Sort()
	return string(x.Encode())
}

func TestMerge(t *testing.T) {
	for _, c := range []struct{ name, base, task, real, want, conflict string }{
		{"a commit", "HEAD=main main=b", "HEAD=main main=t", "HEAD=main main=b tag=u", "HEAD=main main=t tag=u", ""},
		{"the task built on the user's commit", "dev=b", "dev=v", "dev=u", "dev=v", ""},
		{"the user built on the task's commit", "dev=b", "dev=u", "dev=v", "dev=v", ""},
		{"the user went back under the task's commit", "dev=b", "dev=t", "dev=r", "", "refs/heads/dev"},
		{"the task went back under the user's commit", "dev=b", "dev=r", "dev=u", "", "refs/heads/dev"},
		{"a tag is no line of commits", "refs/tags/a=b", "refs/tags/a=v", "refs/tags/a=u", "", "refs/tags/a"},
		{"both fetched", "refs/remotes/o=b", "refs/remotes/o=t", "refs/remotes/o=u", "refs/remotes/o=u", ""},
		{"the commit was pruned", "", "dev=x", "", "", "refs/heads/dev"},
		{"a ref where the user has a directory", "", "dev=t", "dev/y=u", "", "refs/heads/dev"},
		{"a directory where the user has a ref", "", "dev/y=t", "dev=u", "", "refs/heads/dev/y"},
		{"a directory in place of a ref", "dev=b", "dev/y=t", "dev=b", "dev/y=t", ""},
		{"a deleted ref takes its log along", "dev=b", "", "dev=b logs/refs/heads/dev=rb", "", ""},
		{"the user checked out what the task moved", "dev=b", "dev=t", "HEAD=dev dev=b", "", "refs/heads/dev"},
		{"in a bare repository nothing is checked out", "dev=b", "dev=t", "HEAD=dev dev=b config:=[core]|bare=true",
			"HEAD=dev dev=t config:=[core]|bare=true", ""},
		{"the user left the branch of the task's commit", "HEAD=main main=b", "HEAD=main main=t",
			"HEAD=dev dev=b main=b", "", "refs/heads/main"},
		{"a commit under the user's merge", "HEAD=main main=b", "HEAD=main main=t", "HEAD=main main=b MERGE_HEAD=u",
			"", "refs/heads/main"},
		{"a switch under the user's merge", "HEAD=main main=b dev=b", "HEAD=dev main=b dev=b",
			"HEAD=main main=b dev=b MERGE_HEAD=u", "", "HEAD"},
		{"a switch to a branch that the user moved", "HEAD=main main=b dev=b", "HEAD=dev main=b dev=b",
			"HEAD=main main=b dev=u", "", "HEAD"},
		{"a switch to a branch that another worktree has", "HEAD=main main=b dev=b", "HEAD=dev main=b dev=b",
			"HEAD=main main=b dev=b worktrees/w/HEAD=dev", "", "HEAD"},
		{"a commit in a linked worktree", "worktrees/w/HEAD=dev dev=b", "worktrees/w/HEAD=dev dev=t",
			"HEAD=main main=u worktrees/w/HEAD=dev dev=b", "HEAD=main main=u worktrees/w/HEAD=dev dev=t", ""},
		{"lines are added to a log", "logs/HEAD=b", "logs/HEAD=bt", "logs/HEAD=b", "logs/HEAD=bt", ""},
		{"git gc takes no line from the user's log", "logs/HEAD=rb", "logs/HEAD=b", "logs/HEAD=rb", "logs/HEAD=rb", ""},
		{"a stash that was pruned", "", "stash=x", "", "", stashLog},
		{"a file where the user staged a directory", "", "staged=d:t", "staged=d/f:u", "", "index"},
		{"two new sections", "config:=[a]|k=1", "config:=[a]|k=1|[b]|k=1", "config:=[a]|k=1|[c]|k=1",
			"config:=[a]|k=1|[c]|k=1|[b]|k=1", ""},
		{"another storage of refs", "config:=[a]", "config:=[extensions]|refStorage=reftable", "config:=[a]",
			"", "config"},
		{"the user's note stays", "ORIG_HEAD=b", "ORIG_HEAD=t", "ORIG_HEAD=u", "ORIG_HEAD=u", ""},
		{"both are merging", "", "MERGE_HEAD=t", "MERGE_HEAD=u", "", "MERGE_HEAD"},
		{"an end of history that is needed stays", "shallow:=1", "shallow:=2", "shallow:=1", "shallow:=1|2", ""},
	} {
		got := merge(state(c.base), state(c.task), state(c.real), diff.Neither)
		if names := strings.Join(slices.Sorted(maps.Keys(got.Conflicts)), " "); names != c.conflict {
			t.Errorf("%s: the conflicts are %q, want one in %q", c.name, got.Conflicts, c.conflict)
		}
		if names := Differences(got.State, state(c.want)); c.conflict == "" && len(names) > 0 {
			t.Errorf("%s: %q differ from %s in %q", c.name, names, c.want, got.State)
		}
	}
}

// piece is one thing that a side can make, change, delete or leave alone.
type piece struct {
	part   string // in which a collision is a conflict
	format string // the words of a state in which it has some value
	values []string
}

// None of the commits here contains another, so no side's change can stand for the other's.
var pieces = []piece{
	{"refs/tags/a", "refs/tags/a=%s", []string{"", "b", "t", "u"}},
	{"refs/heads/dev", "dev=%s", []string{"", "t", "u"}},
	{"HEAD", "HEAD=%s one=b two=b", []string{"one", "two", "t", "u"}},
	{"index", "staged=kept:b,f:%s", []string{"", "b", "t", "u"}},
	{"config", "config:=[a]|kept=1|[b]|%s|kept=1", []string{"#", "k=1", "k=2", "k=3"}},
	{"BISECT_LOG", "BISECT_LOG%s", []string{"=", ":=1", ":=2", ":=3"}},
}

// threeWays calls do with every base, task and real value of a piece.
func (p piece) threeWays(do func(base, task, real string)) {
	for _, base := range p.values {
		for _, task := range p.values {
			for _, real := range p.values {
				do(fmt.Sprintf(p.format, base), fmt.Sprintf(p.format, task), fmt.Sprintf(p.format, real))
			}
		}
	}
}

// outcome is the rule that every piece follows: a change of one side stands, and two different changes collide.
func outcome(base, task, real string, prefer diff.Side) (merged string, collides bool) {
	collides = task != base && real != base && task != real
	if task == base || collides && prefer == diff.Mine {
		return real, collides
	}
	return task, collides
}

// withoutLogs leaves out the lines that a preference adds to logs, and the comment that stands for no setting.
func withoutLogs(v State) State {
	maps.DeleteFunc(v, func(name, _ string) bool { return KindOf(name) == LogPart })
	if lines := strings.Fields(strings.ReplaceAll(v["config"], "#", "")); v.Has("config") {
		v["config"] = strings.Join(slices.Sorted(slices.Values(lines)), " ")
	}
	return v
}

// Two pieces are changed at once, so a conflict where the sides touched different things fails too.
func TestEveryCombinationOfTwoPieces(t *testing.T) {
	for i, first := range pieces {
		for _, second := range pieces[i+1:] {
			first.threeWays(func(base1, task1, real1 string) {
				second.threeWays(func(base2, task2, real2 string) {
					checkPair(t, [2]piece{first, second}, [2][3]string{{base1, task1, real1}, {base2, task2, real2}})
				})
			})
		}
	}
}

func checkPair(t *testing.T, pair [2]piece, sides [2][3]string) {
	both := func(side int) State { return state(sides[0][side] + " " + sides[1][side]) }
	base, task, real := both(0), both(1), both(2)
	for _, prefer := range []diff.Side{diff.Neither, diff.Mine, diff.Theirs} {
		got := merge(base, task, real, prefer)
		want := ""
		for i, p := range pair {
			merged, collides := outcome(sides[i][0], sides[i][1], sides[i][2], prefer)
			want += " " + merged
			if isNamed := got.Conflicts[p.part] != ""; isNamed != (collides && prefer == diff.Neither) {
				t.Fatalf("%q, preferring %v: the conflicts are %q", sides, prefer, got.Conflicts)
			}
		}
		if names := Differences(withoutLogs(got.State), withoutLogs(state(want))); len(names) > 0 {
			t.Fatalf("%q, preferring %v: %q differ from %s in %q", sides, prefer, names, want, got.State)
		}
	}
}

// Each side drops any of two stashes, and may push one.
func TestEveryCombinationOfStashes(t *testing.T) {
	for _, base := range []string{"", "r", "rb"} {
		for _, task := range stashLists(base, "t") {
			for _, real := range stashLists(base, "u") {
				want := ""
				for _, stash := range base + "tu" {
					inTask, inReal := strings.ContainsRune(task, stash), strings.ContainsRune(real, stash)
					if inTask && inReal || !strings.ContainsRune(base, stash) && (inTask || inReal) {
						want += string(stash)
					}
				}
				got := merge(state("stash="+base), state("stash="+task), state("stash="+real), diff.Neither)
				if len(got.Conflicts)+len(Differences(got.State, state("stash="+want))) > 0 {
					t.Errorf("from %q to %q and %q: got %q and %q, want %q",
						base, task, real, got.State, got.Conflicts, want)
				}
			}
		}
	}
}

func stashLists(base, own string) []string {
	lists := []string{""}
	for _, stash := range base + own {
		for _, list := range lists {
			lists = append(lists, list+string(stash))
		}
	}
	return lists
}

// A task that goes on from a merged state must not settle a conflict just by having run.
func TestAConflictStaysOneAndNothingElseDoes(t *testing.T) {
	forTask := Options{Objects: history{}, Prefer: func(string) diff.Side { return diff.Neither }, ForTask: true}
	for _, p := range pieces {
		p.threeWays(func(base, task, real string) {
			first := Merge(state(base), state(task), state(real), forTask)
			again := Merge(first.Base, first.State, state(real), forTask)
			if !maps.Equal(first.Conflicts, again.Conflicts) || len(Differences(first.State, again.State)) > 0 {
				t.Errorf("%s, %s, %s: %q became %q", base, task, real, first, again)
			}
		})
	}
}

func TestAPreferenceLeavesTheUsersCommitInALog(t *testing.T) {
	for task, log := range map[string]string{"dev=t": "logs/refs/heads/dev", "": "logs/HEAD"} {
		got := merge(state("dev=b"), state(task), state("dev=u"), diff.Theirs)
		if len(got.Overrides) != 1 || got.Overrides[0].Log != log || !strings.Contains(got.State[log], object("u")) {
			t.Errorf("%q: got %+v in %q", task, got.Overrides, got.State)
		}
	}
}
