package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// The commands in this file keep a shell running in a workspace while a script goes on.

func begin(ts *testscript.TestScript, _ bool, flags []string) {
	scriptOf(ts).shell = startTask(ts, append(flags, "sh")...)
	inside(ts, false, []string{"true"})
}

// ask returns what a script prints in the shell, and whether it succeeds.
func ask(ts *testscript.TestScript, script string) (output string, succeeded bool) {
	const end = "@ended "
	task := scriptOf(ts).shell
	fmt.Fprintf(task.stdin, "%s\necho %s$?\n", script, end)
	for {
		line, err := task.stdout.ReadString('\n')
		if err != nil {
			ts.Fatalf("the shell ended with %v: %s", task.cmd.Wait(), &task.stderr)
		}
		text, status, ended := strings.Cut(line, end) // the output may lack a final newline
		output += text
		if ended {
			return output, status == "0\n"
		}
	}
}

func inside(ts *testscript.TestScript, _ bool, args []string) {
	output, succeeded := ask(ts, args[0])
	fmt.Fprint(ts.Stdout(), output)
	if !succeeded {
		ts.Fatalf("it failed in the workspace")
	}
}

// soon polls, since all that tells a shell of a change is to look.
func soon(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); {
		if _, succeeded := ask(ts, args[0]+" && true || { sleep 0.02; false; }"); succeeded {
			return
		}
	}
	finish(ts, false, nil)
	ts.Fatalf("it never succeeded in the workspace")
}

func finish(ts *testscript.TestScript, _ bool, _ []string) {
	task := scriptOf(ts).shell
	fmt.Fprintln(task.stdin, "exit 0")
	err := task.cmd.Wait()
	_, _ = task.stderr.WriteTo(ts.Stderr())
	ts.Check(err)
}
