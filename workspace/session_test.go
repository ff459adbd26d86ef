package workspace_test

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/ws/ws/workspace"
)

// startSession starts a command that only waits.
func (f *fixture) startSession() *workspace.Session {
	f.t.Helper()
	session, err := f.Start(background, workspace.Command{Argv: []string{"sleep", "600"}})
	f.must(err)
	return session
}

// in runs a script in a session, and wants it to succeed.
func (f *fixture) in(session *workspace.Session, script string) *workspace.Result {
	f.t.Helper()
	result, err := session.Exec(background, workspace.Command{Argv: []string{"sh", "-ec", script}})
	f.must(err)
	if result.ExitCode != 0 {
		f.t.Fatalf("%s: exit status %d", script, result.ExitCode)
	}
	return result
}

func TestASessionIsAppliedAndRewoundWhileItRuns(t *testing.T) {
	f := newFixture(t)
	session := f.startSession()
	first := f.in(session, "echo 1 > one; echo 1 > kept")
	if first.Step != 1 || !first.Shared || len(first.Changes.Listed()) != 2 {
		t.Errorf("the first command ended with %+v", first)
	}
	if _, err := f.Apply(background, workspace.ApplyOptions{}); !errors.Is(err, workspace.ErrRunning) {
		t.Errorf("an apply that is not live: %v", err)
	}
	f.in(session, "echo 2 > two; rm one")
	f.must(session.Rewind(background, 1))
	f.in(session, "test -e one -a ! -e two")
	_, err := session.Apply(background, workspace.ApplyOptions{Paths: []string{"one"}})
	f.must(err)
	f.sh("test -e one -a ! -e kept")

	done, err := session.Checkpoint(background, "nothing")
	if err != nil || done.Step != 0 || !done.Running {
		t.Errorf("a checkpoint of no changes: %+v, %v", done, err)
	}
	result, err := session.Stop()
	if err != nil || result.Stopped != "cancelled" {
		t.Errorf("the session ended with %+v, %v", result, err)
	}
	f.apply()
	f.sh("test -e kept")
}

func TestACheckpointIsOneInstant(t *testing.T) {
	f := newFixture(t)
	// At any instant, the first file has the second's number or the next.
	const counting = `i=0; while :; do i=$((i+1)); echo $i > new; mv new first; echo $i > new; mv new second; done`
	session, err := f.Start(background, workspace.Command{Argv: []string{"sh", "-c", counting}})
	f.must(err)
	defer session.Stop()
	number := func(w *workspace.Workspace, name string) int {
		var content strings.Builder
		_ = w.Show(background, name, &content) // before the first round there is none
		n, _ := strconv.Atoi(strings.TrimSpace(content.String()))
		return n
	}
	latest := 0
	for round := range 20 {
		fork, err := session.Fork(background, fmt.Sprint("at-", round))
		f.must(err)
		first := number(fork, "first")
		latest = number(fork, "second")
		if first != latest && first != latest+1 {
			t.Fatalf("one checkpoint has %d and %d", first, latest)
		}
	}
	if latest == 0 {
		t.Error("the task never ran between checkpoints")
	}
}

func TestAReviewNeverTakesTheUsersSavesForTheTasks(t *testing.T) {
	f := newFixture(t)
	f.sh("for n in $(seq 50); do echo 0 > f$n; done")
	onSnapshot := workspace.Sandbox{Backend: "snapshot"}
	session, err := f.Start(background, workspace.Command{Argv: []string{"sleep", "600"}, Sandbox: onSnapshot})
	f.must(err)
	defer session.Stop()
	saved := make(chan struct{})
	go func() {
		defer close(saved)
		for round := range 15 {
			for n := range 50 {
				_ = os.WriteFile(fmt.Sprint(f.dir, "/f", n+1), fmt.Appendln(nil, round+1), 0o644) // the end checks them
			}
			// A command that joins has the saves passed on at once.
			_, _ = session.Exec(background, workspace.Command{Argv: []string{"true"}, Quiet: true})
		}
	}()
	for isSaving := true; isSaving && !t.Failed(); {
		status, err := f.Review(background, workspace.ReviewOptions{})
		if err != nil || len(status.Changes) > 0 {
			t.Errorf("the task has changed nothing, and the review is %+v, %v", status, err)
		}
		select {
		case <-saved:
			isSaving = false
		default:
		}
	}
	<-saved
	f.in(session, "test $(sort -u f*) = 15")
}
