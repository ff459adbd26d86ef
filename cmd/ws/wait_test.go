package main

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/testing/testenv"
)

// installWaitPrograms writes the programs that scripts wait with, and returns their directory.
// The directory is outside home and /tmp, so that a task sees it on every backend.
func installWaitPrograms(t *testing.T) string {
	dir := testenv.Dir(t, "/var/tmp")
	for name, script := range map[string]string{
		"eventually": `deadline=$(($(date +%s) + 60))
			until sh -ec "$1"; do
				test $(date +%s) -lt $deadline || { echo "this never succeeded: $1" >&2; exit 1; }
				sleep 0.02
			done`,
		// In /proc/locks, an arrow marks a process that waits for a lock.
		"await-blocked": `exec eventually "grep -q -e '-> FLOCK .*:$(stat -c %i "$1") ' /proc/locks"`,
	} {
		if err := os.WriteFile(dir+"/"+name, []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// await waits for an event inside ws that no command reports. TestScript's comment lists the events.
func await(ts *testscript.TestScript, _ bool, args []string) {
	p, err := project.Open(project.Options{Dir: ts.MkAbs("."), Env: scriptOf(ts).env.Vars})
	ts.Check(err)
	w, err := p.Workspace("")
	ts.Check(err)
	listens := "test -S '" + w.Folder().FlushSocket() + "'"
	switch args[0] {
	case "recorder":
		// A flush starts a follower's recorder. Without a follower, the recorder leaves a file once it has started,
		// provided that the project has a subdirectory with a tracked file.
		ts.Check(ts.Exec("eventually", listens+" || test -s '"+w.Folder().Directories()+"'"))
		follow.Flush(context.Background(), w, follow.Watched)
	case "tick":
		fsx.WaitForTick(time.Now().Add(fsx.LongestClockLag).UnixNano())
	default:
		ts.Fatalf("there is no event %q", args[0])
	}
}
