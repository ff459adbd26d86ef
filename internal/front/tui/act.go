package tui

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
)

// act handles the keys that change the workspace at once.
func (b *browser) act(key string) {
	switch key {
	case "R":
		b.askToRevert()
	}
}

// shownStep returns the number of the step that is on the screen, or 0 if no step is.
func (b *browser) shownStep() int {
	if b.revision == 0 {
		return 0
	}
	return b.revisions[b.revision-1].step
}

func (b *browser) askToRevert() {
	step := b.shownStep()
	if step == 0 {
		b.message = "R reverts a step; > goes through them"
		return
	}
	prompt := fmt.Sprintf("Revert step %d and keep the later ones? (y/n)", step)
	b.asking = &question{prompt: prompt, isYesNo: true, then: func(string) { b.revert(step) }}
}

// revert takes back a step, and then shows the pending changes, or else the conflicts.
func (b *browser) revert(step int) {
	ctx := context.Background()
	done, err := b.source.workspace.Revert(ctx, step)
	if err != nil {
		b.page = []string{err.Error() + "; press any key", ""}
		for _, c := range done.Conflicts {
			b.page = append(b.page, text.Path(c.Path)+": "+c.Reason)
		}
		b.page = append(b.page, fault.From(err).Hint)
		return
	}
	if done.Step == 0 {
		b.message = fmt.Sprintf("no change of step %d is left", step)
		return
	}
	b.message = fmt.Sprintf("step %d takes back step %d", done.Step, step)
	if done.Uncommitted {
		b.message += ", but no commit"
	}
	status, err := b.source.workspace.Review(ctx, b.source.options)
	if err != nil {
		b.message += "; " + err.Error()
		return
	}
	items := itemsOf(status.Review, b.style)
	if len(items) == 0 {
		b.message += "; nothing is pending any more, and q leaves"
		return
	}
	b.message += "; " + cmp.Or(b.source.restore(items), "ws undo brings it again")
	b.showAnew(status.Review, items)
}
