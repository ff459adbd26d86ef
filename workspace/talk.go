package workspace

import (
	"cmp"
	"context"
	"time"

	"github.com/ws/ws/internal/ops/talk"
	"github.com/ws/ws/internal/run/control"
)

// Comment is a review comment of the user's, at the place that it has now.
type Comment struct {
	ID    int64  `json:"id"`
	Path  string `json:"path"`           // relative to the project, or absolute if it is outside
	Line  int    `json:"line,omitempty"` // 0 for a comment on the whole file
	Text  string `json:"text"`
	Quote string `json:"quote,omitempty"` // the start of the line, as it was when the comment was written
	// Outdated means that the line has been changed or removed since. Line is then whatever is in its place.
	Outdated bool      `json:"outdated"`
	Told     bool      `json:"told"` // an agent has been told of the comment
	Time     time.Time `json:"time"`
}

// Comment stores a comment for the agent's next turn, on a line of a file, or with line 0 on the whole file. Lines are
// numbered as on the new side of a Review. The comment stays with its line as the file changes.
//
// An agent takes a comment for the user's own words, so never call this for a task or a model.
func (w *Workspace) Comment(ctx context.Context, path string, line int, text string) error {
	return talk.Add(ctx, w.inner, path, line, text)
}

// Comments returns the workspace's comments, oldest first.
func (w *Workspace) Comments(ctx context.Context) ([]Comment, error) {
	list, err := talk.List(ctx, w.inner)
	return convert(list, func(c talk.Comment) Comment { return Comment(c) }), err
}

// DeleteComment removes the comment with an ID that Comments has given.
func (w *Workspace) DeleteComment(ctx context.Context, id int64) error {
	return talk.Delete(ctx, w.inner, id)
}

// BeginTurn marks the start of a turn of the agent that is running in the workspace, for a front end that sees the
// agent's prompts. From then on the agent's own hooks mark no turns in that run. If the last turn was never ended, it
// gets its step first.
//
// The caller must pass the notice on to the model, even if there is an error too. It tells, once each, of new comments,
// of what the user has taken back, of conflicts and of refused hosts. It is "" if nothing is new.
func (w *Workspace) BeginTurn(ctx context.Context, prompt string) (notice string, err error) {
	turn := control.ReadTurn(w.inner)
	if turn.IsOpen {
		_, err = w.Checkpoint(ctx, string(turn.Prompt))
	}
	turn.IsFromOutside = true
	turn.Begin(w.inner, prompt)
	notice, noticeErr := w.turnNotice(ctx)
	return notice, cmp.Or(err, noticeErr)
}

// ReturnNotice hands back a notice from BeginTurn that may not have reached the model, as when the agent has failed.
// The next turn, in this run or a later one, is told the same news.
func (w *Workspace) ReturnNotice(ctx context.Context, notice string) error {
	if notice == "" {
		return nil
	}
	return talk.Untell(ctx, w.inner, notice)
}

// EndTurn makes a checkpoint that is labelled with the turn's prompt, and marks the agent as waiting.
func (w *Workspace) EndTurn(ctx context.Context) (Checkpointed, error) {
	turn := control.ReadTurn(w.inner)
	return w.Checkpoint(ctx, turn.End(""))
}

// SetAsking notes whether the agent has stopped within a turn to ask the user something, so that Project.Tasks shows it
// as waiting.
func (w *Workspace) SetAsking(isAsking bool) {
	turn := control.ReadTurn(w.inner)
	turn.Ask(isAsking)
}

func (w *Workspace) turnNotice(ctx context.Context) (string, error) {
	return talk.Tell(ctx, w.inner, talk.Options{Facts: true})
}

// NoticeOptions describe the agent that a Notice is for.
type NoticeOptions struct {
	// Sandbox holds the settings of the agent's commands. No line is quoted from a file that they hide.
	Sandbox Sandbox
	// AfterOwnChange means that the agent itself has just rewound or discarded, and need not be told so.
	AfterOwnChange bool
}

// Notice is the notice of BeginTurn for an agent outside the sandbox, whose turns the caller does not see. It is cheap
// enough for every call of a tool. It leaves out conflicts and refused hosts, which the Result of each command has.
func (w *Workspace) Notice(ctx context.Context, o NoticeOptions) (string, error) {
	return talk.Tell(ctx, w.inner, talk.Options{Sandbox: o.Sandbox.overrides(), SkipReversals: o.AfterOwnChange})
}
