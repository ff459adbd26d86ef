package workspace

import (
	"cmp"
	"context"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
)

// Question is a command line that a ws inside a sandbox can't answer, since it sees no state.
type Question struct {
	Args []string // what follows "ws"
	Dir  string   // the directory that it was given in
}

// Answer is what such a command line is to print, and its exit status.
type Answer struct {
	Stdout, Stderr []byte
	ExitCode       int
}

// Ask sends a question to the program that started this process's task. See Command.Answer. isAnswered is false outside
// a sandbox, outside the task's project, and if that program answers no questions.
func Ask(q Question) (_ Answer, isAnswered bool) {
	answer, isAnswered := session.Ask(session.Question{Args: text.Convert[text.Raw](q.Args), Dir: text.Raw(q.Dir)})
	return Answer(answer), isAnswered
}

func answering(answer func(context.Context, Question) Answer) func(context.Context, session.Question) session.Answer {
	if answer == nil {
		return nil
	}
	return func(ctx context.Context, q session.Question) session.Answer {
		return session.Answer(answer(ctx, Question{text.Convert[string](q.Args), string(q.Dir)}))
	}
}

// CheckVisible fails with ErrUsage unless path is a file of the project's that a task in the sandbox may see.
func (w *Workspace) CheckVisible(path string, sandbox Sandbox) error {
	return pending.CheckVisible(w.inner, path, *sandbox.overrides())
}

// LogFor is Log for a task in a sandbox. A step that ran under a looser profile has no arguments, since those may hold
// a token or name a hidden file.
func (w *Workspace) LogFor(ctx context.Context, sandbox Sandbox) ([]Step, error) {
	profile, profileErr := session.ProfileOf(w.inner, *sandbox.overrides())
	steps, err := w.Log(ctx)
	if err := cmp.Or(profileErr, err); err != nil {
		return nil, err
	}
	for i, step := range steps {
		isLooser := step.Profile != "" && policy.Stricter(step.Profile, profile) != step.Profile
		if isLooser && len(step.Argv) > 1 {
			steps[i].Argv = []string{step.Argv[0], "…"}
		}
	}
	return steps, nil
}

// Mounting returns the workspace whose mount the project was opened in, or nil if it was opened in none. Relative paths
// mean for that workspace what they mean in the mount.
func (p *Project) Mounting() *Workspace {
	inner, isInMount := mount.Around(p.inner)
	if !isInMount {
		return nil
	}
	return &Workspace{project: &Project{inner: inner.Project}, inner: inner}
}
