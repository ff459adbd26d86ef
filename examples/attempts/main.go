package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/ws/ws/workspace"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	workspace.Init()
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: attempts TEST-SCRIPT ATTEMPT-SCRIPT…")
		os.Exit(exitUsage)
	}
	if err := run(context.Background(), os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "attempts:", err)
		os.Exit(exitFailed)
	}
}

func run(ctx context.Context, test string, scripts []string) error {
	project, err := workspace.Open(workspace.Options{})
	if err != nil {
		return err
	}
	attempts := make([]*workspace.Workspace, len(scripts))
	for i := range attempts {
		attempts[i], err = project.Workspace(fmt.Sprintf("attempt-%d-%d", os.Getpid(), i+1))
		if err != nil {
			return err
		}
	}
	failures := make([]error, len(scripts))
	var running sync.WaitGroup
	for i, w := range attempts {
		running.Go(func() { failures[i] = try(ctx, w, scripts[i], test) })
	}
	running.Wait()
	var winner *workspace.Workspace
	for i, w := range attempts {
		if failures[i] == nil && winner == nil {
			winner = w
			fmt.Printf("attempt %d passed\n", i+1)
			continue
		}
		if _, err := w.Discard(ctx, workspace.DiscardOptions{}); err != nil {
			return err
		}
	}
	if winner == nil {
		return errors.Join(failures...)
	}
	outcome, err := winner.Apply(ctx, workspace.ApplyOptions{})
	if err != nil {
		return fmt.Errorf("%w; it is kept as workspace %s", err, winner.Name())
	}
	fmt.Println("applied", outcome.Summary(false))
	return nil
}

// try runs the attempt's script as step 1 and the tests as step 2, and then rewinds to step 1.
func try(ctx context.Context, w *workspace.Workspace, scripts ...string) error {
	for _, script := range scripts {
		result, err := w.Run(ctx, workspace.Command{Argv: []string{"sh", "-c", script}})
		if err != nil {
			return err
		}
		if result.ExitCode != 0 {
			return fmt.Errorf("%s: %q exited with %d", w.Name(), script, result.ExitCode)
		}
	}
	return w.Rewind(ctx, 1) // whatever the tests left behind is not wanted
}
