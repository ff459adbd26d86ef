//go:build linux

package workspace_test

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ws/ws/workspace"
)

// dieAt, in a child of the test, holds an operation and how far into its transaction to die.
const dieAt = "WS_TEST_DIE_AT"

// applyAndDie is that child's work. The last half of a transaction's progress is its swaps.
func applyAndDie(order string) {
	operation, digits, _ := strings.Cut(order, " ")
	percent, _ := strconv.Atoi(digits)
	project, err := workspace.Open(workspace.Options{Project: ".", Progress: func(what string, done, total int) {
		if what == "applying" && 100*done >= percent*total {
			syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}})
	check(err)
	w, err := project.Workspace("")
	check(err)
	if operation == "undo" {
		_, err = project.Undo(background, workspace.UndoOptions{})
	} else {
		_, err = w.Apply(background, workspace.ApplyOptions{})
	}
	check(err)
}

func (f *fixture) killDuring(operation string, percent int) {
	f.t.Helper()
	child := exec.Command("/proc/self/exe")
	child.Dir, child.Env = f.dir, append(f.env, dieAt+"="+operation+" "+strconv.Itoa(percent))
	out, err := child.CombinedOutput()
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited || exit.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		f.t.Fatalf("the %s was not killed: %v\n%s", operation, err, out)
	}
}

func TestAKilledApplyOrUndoIsTakenBack(t *testing.T) {
	f := newFixture(t)
	const commit = "git add -A; git commit -qm commit"
	f.sh("git init -q; for n in $(seq 60); do echo old > $n; done;" + commit)
	f.try("for n in $(seq 20 80); do echo new > $n; done; rm 1 2 3;"+commit, workspace.Sandbox{})
	state := func() string { return f.tree() + f.sh("git rev-parse HEAD; git ls-files -s; find .git -name '*.lock'") }

	for _, operation := range []string{"apply", "undo"} {
		before, halfway := state(), 0
		for _, percent := range []int{10, 45, 55, 65, 75} {
			f.killDuring(operation, percent)
			if state() != before {
				halfway++
			}
			_, err := f.Log(background) // any command recovers
			f.must(err)
			if got := state(); got != before {
				t.Fatalf("after the %s was killed at %d%%:\n%s\nwant:\n%s", operation, percent, got, before)
			}
		}
		if halfway == 0 {
			t.Errorf("no kill left the %s half made", operation)
		}
		if operation == "apply" {
			f.apply()
		}
	}
	f.undo()
	f.sh("git fsck --no-dangling; grep -q old 20")
	if notices := strings.Join(f.notices.all(), "\n"); !strings.Contains(notices, "was taken back") {
		t.Errorf("the user was told only: %q", notices)
	}
}

func TestAnEditAfterAKilledApplyIsKept(t *testing.T) {
	f := newFixture(t)
	f.sh("for n in $(seq 10); do echo old > $n; done")
	f.try("for n in $(seq 10); do echo new > $n; done", workspace.Sandbox{})
	f.killDuring("apply", 100)
	f.sh("echo mine >> 5")
	_, err := f.Log(background)
	f.must(err)
	if got := f.sh("cat 4 5 6"); got != "old\nnew\nmine\nold\n" {
		t.Errorf("the files hold %q", got)
	}
	if notices := strings.Join(f.notices.all(), "\n"); !strings.Contains(notices, "5 was edited since") {
		t.Errorf("the user was told only: %q", notices)
	}
}
