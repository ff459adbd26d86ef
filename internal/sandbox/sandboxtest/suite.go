// Package sandboxtest is the suite that every sandbox.Runtime must pass.
package sandboxtest

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
)

// Run tests a runtime against what the interfaces of package sandbox promise. Each case gets a sandbox of its own.
func Run(t *testing.T, runtime sandbox.Runtime) {
	cases := map[string]func(*testing.T, *world){
		"a command gets its streams, directory and environment": testCommand,
		"a command that can't start says why":                   testStartFailure,
		"only what is bound can be written":                     testWriting,
		"what is covered can't be read":                         testCover,
		"a time limit stops a command":                          testTimeout,
		"cancelling stops a command":                            testCancel,
		"another client can look and kill":                      testAttach,
		"the last client ends the sandbox":                      testJoin,
		"a client can connect to a server inside":               testDial,
		"terminating gives children their time":                 testTerminate,
		"a pause ends with the client that asked for it":        testPause,
		"a pause can wait until the task is idle":               testPauseIfIdle,
		"nothing outlives the sandbox":                          testNothingOutlives,
	}
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newWorld(t, runtime))
		})
	}
}

func testCommand(t *testing.T, w *world) {
	running := w.start(t.Context(), w.box, `read line; echo "$line $GREETING"; test . -ef "$1"; exit 7`, 0)
	running.say("hello")
	if line, result := running.hear(), running.wait(); line != "hello world" || result.ExitCode != 7 || !result.Last {
		t.Errorf("it printed %q, and ended with %+v", line, result)
	}
}

func testStartFailure(t *testing.T, w *world) {
	command := sandbox.Command{Argv: []string{"no-such-program"}, Dir: w.work}
	result, err := w.box.Run(t.Context(), command, [3]*os.File{w.null, w.null, w.null}, nil)
	if err != nil || result.ExitCode != 127 || !strings.Contains(result.Problem, "no-such-program") {
		t.Errorf("it ended with %+v: %v", result, err)
	}
}

func testWriting(t *testing.T, w *world) {
	script := `echo task > made; ! echo task > "$2/other" || exit 9; ! rm -f "$2/other"`
	result := w.start(t.Context(), w.box, script, 0).wait()
	made, _ := os.ReadFile(w.dir + "/source/made")
	other, _ := os.ReadFile(w.dir + "/other")
	if result.ExitCode != 0 || string(made) != "task\n" || string(other) != "real" {
		t.Errorf("it ended with %+v, and left %q and %q", result, made, other)
	}
}

func testCover(t *testing.T, w *world) {
	running := w.start(t.Context(), w.box, `cat "$2/secret" "$2/secrets/key" "$2/other" || true; echo`, 0)
	if line := running.hear(); line != "real" {
		t.Errorf("it read %q", line)
	}
	running.wait()
}

func testTimeout(t *testing.T, w *world) {
	result := w.start(t.Context(), w.box, "read never", 10*time.Millisecond).wait()
	if result.ExitCode != 124 || result.Stopped != sandbox.StopTimeout {
		t.Errorf("it ended with %+v", result)
	}
}

const waits = "echo ready; read go"

func testCancel(t *testing.T, w *world) {
	ctx, cancel := context.WithCancelCause(t.Context())
	running := w.start(ctx, w.box, waits, 0)
	running.hear()
	cancel(errors.New("enough"))
	if result := running.wait(); result.Stopped != "enough" || result.ExitCode == 0 {
		t.Errorf("it ended with %+v", result)
	}
}

func testAttach(t *testing.T, w *world) {
	running := w.start(t.Context(), w.box, waits, 0)
	running.hear()
	other := w.attach()
	usage, err := other.Query()
	if err != nil || usage.Tasks == 0 {
		t.Errorf("it uses %+v: %v", usage, err)
	}
	w.must(other.Kill("told to"))
	if result := running.wait(); result.Stopped != "told to" {
		t.Errorf("it ended with %+v", result)
	}
}

func testTerminate(t *testing.T, w *world) {
	const script = `sh -c 'trap "sleep 0.1; echo tidied; exit" TERM; sh -c "echo ready; exec sleep 600" & wait' & wait`
	running := w.start(t.Context(), w.box, script, 0)
	running.hear()
	w.must(w.attach().Terminate(t.Context(), "told to", time.Hour))
	if line, result := running.hear(), running.wait(); line != "tidied" || result.Stopped != "told to" {
		t.Errorf("it printed %q, and ended with %+v", line, result)
	}
}

func testJoin(t *testing.T, w *world) {
	first := w.start(t.Context(), w.box, "echo shared > file;"+waits, 0)
	first.hear()
	other := w.attach()
	w.must(other.Join())
	first.say("go")
	if result := first.wait(); result.Last {
		t.Errorf("the first command ended the sandbox: %+v", result)
	}
	if !fsx.Held(w.dir + "/lock") {
		t.Error("the lock is free while a command may still write")
	}
	second := w.start(t.Context(), other, "cat file", 0)
	if line, result := second.hear(), second.wait(); line != "shared" || !result.Last {
		t.Errorf("the second read %q, and ended with %+v", line, result)
	}
}

func testNothingOutlives(t *testing.T, w *world) {
	running := w.start(t.Context(), w.box, "setsid sleep 600 &", 0)
	running.wait()
	// Whatever was left would keep the pipe open, until its deadline.
	if _, err := running.output.ReadByte(); err != io.EOF {
		t.Errorf("reading its output gave %v", err)
	}
	w.must(w.runtime.Mend(w.control()))
}

func testPause(t *testing.T, w *world) {
	script := `while :; do echo >> count; done & echo ready; read go; kill $!; echo resumed`
	running := w.start(t.Context(), w.box, script, 0)
	running.hear()
	other, err := w.runtime.Attach(w.control())
	w.must(err)
	_, err = other.Pause(false)
	w.must(err)
	running.say("go")
	count := w.dir + "/source/count"
	before := fsx.Probe(count).Size
	for range 100 { // each answer takes long enough for a task that was running to write
		_, err := other.Query()
		w.must(err)
	}
	if after := fsx.Probe(count).Size; after != before {
		t.Errorf("the task wrote %d bytes while it was paused", after-before)
	}
	other.Close()
	if line, result := running.hear(), running.wait(); line != "resumed" || result.ExitCode != 0 {
		t.Errorf("it printed %q, and ended with %+v", line, result)
	}
}

func testPauseIfIdle(t *testing.T, w *world) {
	script := `while :; do :; done & echo ready; read go; kill $!; wait; echo idle; read go`
	running := w.start(t.Context(), w.box, script, 0)
	running.hear()
	other := w.attach()
	awaitAnswer := func(want error) {
		for {
			resume, err := other.Pause(true)
			if err == nil {
				resume()
			} else if err != sandbox.ErrNotIdle {
				t.Fatal(err)
			}
			if err == want {
				return
			}
		}
	}
	awaitAnswer(sandbox.ErrNotIdle)
	running.say("go")
	running.hear()
	awaitAnswer(nil)
	running.say("go")
	running.wait()
}
