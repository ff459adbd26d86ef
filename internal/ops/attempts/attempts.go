package attempts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"golang.org/x/sync/errgroup"
)

// mostAttempts is the largest number of attempts that one command can make.
const mostAttempts = 1000

// Variable is the environment variable that tells a command the number of its attempt, counted from 1.
const Variable = "WS_ATTEMPT"

// Attempt is the progress of one attempt. workspace.Attempt explains the fields.
type Attempt struct {
	Workspace string
	State     string
	ExitCode  int
	Problem   string
}

// The states of an Attempt.
const (
	Waiting = "waiting"
	Running = "running"
	Ended   = "ended"
)

// Workspaces names the forks for count attempts on w: NAME-1, NAME-2 and so on. It creates none, and fails if any of
// them exists already.
func Workspaces(ctx context.Context, w project.Workspace, count int) (forks []project.Workspace, _ error) {
	if count < 1 || count > mostAttempts {
		return nil, fault.New(fault.Usage, "there can be 1 to %d attempts, and not %d", mostAttempts, count).
			Next("ask for a number in that range")
	}
	state, err := w.Project.Store.Current(ctx)
	if err != nil {
		return nil, err
	}
	for n := range count {
		fork, err := w.Project.Workspace(fmt.Sprint(w.Name, "-", n+1))
		if err != nil {
			return nil, err
		}
		if state.Head(fork.Name) != nil {
			return nil, pending.NameTaken(fork.Name)
		}
		forks = append(forks, fork)
	}
	return forks, nil
}

// Run forks w count times and runs cmd in each fork, at most jobs at a time. Whenever an attempt starts or ends,
// changed is called with the progress of all attempts; the calls never overlap.
func Run(
	ctx context.Context, w project.Workspace, cmd session.Command, count, jobs int, changed func([]Attempt),
) ([]Attempt, error) {
	cmd.Siblings = &session.Siblings{}
	if err := session.Check(ctx, w, cmd); err != nil {
		return nil, err
	}
	forks, err := Workspaces(ctx, w, count)
	if err != nil {
		return nil, err
	}
	attempts := make([]Attempt, count)
	// The other attempts are forks of the first, so that all start alike even if w changes meanwhile.
	from, copyTo := w, pending.Fork
	for i, fork := range forks {
		if err := copyTo(ctx, from, fork); err != nil {
			return nil, fmt.Errorf("%s could be made, and stay: %w", text.Count(i, "fork"), err)
		}
		from, copyTo = forks[0], pending.ForkBeside
		attempts[i] = Attempt{Workspace: fork.Name, State: Waiting}
	}
	var telling sync.Mutex
	tell := func(i int, now Attempt) {
		telling.Lock()
		defer telling.Unlock()
		attempts[i] = now
		changed(slices.Clone(attempts))
	}
	var group errgroup.Group
	group.SetLimit(jobs)
	for i, fork := range forks {
		group.Go(func() error {
			if ctx.Err() == nil {
				tell(i, Attempt{Workspace: fork.Name, State: Running})
				tell(i, attempt(ctx, fork, cmd, i+1))
			}
			return nil
		})
	}
	return attempts, errors.Join(group.Wait(), ctx.Err())
}

func attempt(ctx context.Context, w project.Workspace, cmd session.Command, number int) Attempt {
	const ownFailure = 125
	failed := Attempt{Workspace: w.Name, State: Ended, ExitCode: ownFailure}
	output, err := openOutput(w.Folder())
	if err != nil {
		failed.Problem = err.Error()
		return failed
	}
	cmd.PreferSnapshot = true
	cmd.Sandbox.Env = append(slices.Clip(cmd.Sandbox.Env), fmt.Sprint(Variable, "=", number))
	cmd.Stdout = output
	cmd.Stderr = output
	cmd.Output = output.name
	result, err := session.Run(ctx, w, cmd)
	output.close()
	if result == nil {
		failed.Problem = err.Error()
		return failed
	}
	return Attempt{
		Workspace: w.Name,
		State:     Ended,
		ExitCode:  result.ExitCode,
		Problem:   cmp.Or(result.Problem, result.Stopped),
	}
}

// keptOutput writes a command's output to a file of limited size. The start of the output is written as it comes, and
// an excerpt of the rest when the command has ended.
type keptOutput struct {
	name string
	file *os.File
	room int // how many more bytes go straight to the file
	rest *text.Excerpt
}

func openOutput(folder store.Folder) (*keptOutput, error) {
	name, err := folder.KeepOutput(nil)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(folder.Output(name), os.O_WRONLY, 0)
	return &keptOutput{name: name, file: file, room: 8 << 20, rest: text.NewExcerpt(2 << 20)}, err
}

func (o *keptOutput) Write(p []byte) (int, error) {
	first := min(len(p), o.room)
	o.room -= first
	_, err := o.file.Write(p[:first])
	_, _ = o.rest.Write(p[first:]) // an Excerpt never fails
	return len(p), err
}

func (o *keptOutput) close() {
	rest, _ := o.rest.Take()
	_, _ = o.file.WriteString(rest) // the step matters more
	o.file.Close()
}

// Output writes the stored output of the workspace's attempts, oldest first, and reports whether there is any.
func Output(ctx context.Context, w project.Workspace, to io.Writer) (found bool, _ error) {
	h, _, err := control.Current(ctx, w)
	if err != nil || h == nil {
		return false, err
	}
	steps, err := w.Project.Store.Steps(ctx, h)
	if h.HasRun() {
		steps = append(steps, store.Step{Command: h.Run.Command})
	}
	written := map[string]bool{}
	for _, step := range steps {
		name := step.Command.Output
		if name == "" || written[name] {
			continue
		}
		data, readErr := os.ReadFile(w.Folder().Output(name))
		if errors.Is(readErr, fs.ErrNotExist) {
			continue // the step was made before a fork
		}
		_, writeErr := to.Write(data)
		err = errors.Join(err, readErr, writeErr)
		written[name] = true
	}
	return len(written) > 0, err
}
