package acp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/workspace"
)

// turn is the agent's work on one prompt.
type turn struct {
	label  string
	began  time.Time
	notice string // the notice for this prompt; "" once returnNotice has saved it for the next turn
}

// turns returns the prompts that the agent is working on. Each session can have one.
func (r *relay) turns() (open []*request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, q := range r.pending {
		if q.turn != nil {
			open = append(open, q)
		}
	}
	return open
}

// beginTurn begins a turn in the workspace, and puts the workspace's notice into the prompt's parameters.
func (r *relay) beginTurn(q *request, params object) {
	r.acting.Lock()
	defer r.acting.Unlock()
	r.reviewed = ""
	blocks := member[[]any](params, "prompt")
	label := labelOf(blocks)
	notice, err := r.workspace.BeginTurn(r.ctx, label)
	if err != nil {
		r.say(q.session, "The agent may not be told all that is new: "+explain(err))
	}
	q.turn = &turn{label: label, began: time.Now(), notice: notice}
	// A notice can't go with one of the agent's slash commands. In front, the notice would hide the command from the
	// agent; behind, it would not reach the model.
	if strings.HasPrefix(firstText(blocks), "/") {
		r.returnNotice(q)
	} else if news := paragraphs(notice, r.takeGrants()); news != "" {
		params["prompt"] = slices.Insert(blocks, 0, any(textBlock(news+"\n\n")))
	}
}

// returnNotice keeps a turn's notice for the next turn, even if the user restarts the agent first.
func (r *relay) returnNotice(q *request) {
	if err := r.workspace.ReturnNotice(context.WithoutCancel(r.ctx), q.turn.notice); err != nil {
		r.say(q.session, "The agent may have missed your comments: "+explain(err))
	}
	q.turn.notice = ""
}

// endTurn seals a turn that the agent has answered, and shows what the turn changed.
func (r *relay) endTurn(q *request, succeeded bool) {
	r.acting.Lock()
	defer r.acting.Unlock()
	if !succeeded { // the prompt may never have reached the model
		r.returnNotice(q)
	}
	var err error
	if len(r.turns()) > 0 { // the agent is still working, in another session
		_, err = r.workspace.Checkpoint(r.ctx, q.turn.label)
	} else {
		_, err = r.workspace.EndTurn(r.ctx)
	}
	if err != nil {
		r.say(q.session, "This turn has no step of its own: "+explain(err))
		return
	}
	r.showTurn(q)
}

// showTurn shows the changes of every step since a turn began. There are several if the agent made checkpoints.
func (r *relay) showTurn(q *request) {
	// A turn that a signal has cut short is shown too, and a review whose git was cancelled would have false findings.
	ctx := context.WithoutCancel(r.ctx)
	steps, err := r.workspace.Log(ctx)
	steps = slices.DeleteFunc(steps, func(s workspace.Step) bool {
		return s.Changed == 0 && s.Label == "" || s.Started.Add(s.Duration).Before(q.turn.began)
	})
	if len(steps) > 0 {
		err = r.showSteps(ctx, q.session, steps[0].Step, steps[len(steps)-1].Step)
	}
	if err != nil {
		r.say(q.session, "This turn's changes can't be shown: "+explain(err))
	}
}

func (r *relay) showSteps(ctx context.Context, session string, first, last int) error {
	w := r.workspace
	if first == last {
		status, err := w.Review(ctx, workspace.ReviewOptions{Step: last})
		if err == nil {
			r.showChanges(ctx, session, fmt.Sprintf("step %d", last), status.Review)
		}
		return err
	}
	changes, err := w.Project().Diff(ctx, w.At(first-1), w.At(last), workspace.ReviewOptions{})
	if err == nil {
		r.showChanges(ctx, session, fmt.Sprintf("steps %d to %d", first, last), changes)
	}
	return err
}

// labelOf returns the words of a prompt as one line, without the files and images in it.
func labelOf(blocks []any) string {
	var words []string
	for _, block := range blocks {
		words = append(words, strings.Fields(member[string](block, "text"))...)
	}
	return strings.Join(words, " ")
}

// firstText returns the text that a prompt starts with, or "" if the prompt starts with something else.
func firstText(blocks []any) string {
	if len(blocks) == 0 {
		return ""
	}
	return strings.TrimSpace(member[string](blocks[0], "text"))
}

// paragraphs joins the texts that are not empty.
func paragraphs(texts ...string) string {
	for i := range texts {
		texts[i] = strings.TrimSpace(texts[i])
	}
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}
