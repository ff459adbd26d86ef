package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
)

// act handles the keys that change the workspace at once.
func (b *browser) act(key string) {
	switch key {
	case "c":
		b.askForComment()
	case "R":
		b.askToRevert()
	}
}

// askForComment asks for a comment on the selected file, or in the diff pane on the selected hunk.
func (b *browser) askForComment() {
	n := b.current()
	it := n.items[0]
	switch {
	case !b.canChoose():
		b.message = "comments go on the pending changes" // the lines of a step may have moved since
		return
	case !n.leaf || it.change == nil:
		b.message = "c comments on a file or a hunk"
		return
	}
	line, place := 0, text.Path(it.name)
	// The lines that are shown of a conflict include markers, which the workspace's file lacks.
	if b.inDiff && len(it.load().Hunks) > 0 && it.change.Conflict == "" {
		line = firstChangedLine(it.diff.Lines(b.hunk, false))
	}
	if line > 0 {
		place += fmt.Sprint(":", line)
	}
	b.asking = &question{prompt: "Comment on " + place + ": ", then: func(remark string) {
		b.message = "the agent gets your comment on " + place + " at its next turn"
		b.showError(b.source.workspace.Comment(context.Background(), it.change.Path, line, remark))
	}}
}

// firstChangedLine returns the number of a hunk's first added line. For a hunk that only removes lines, it returns that
// of the line after the gap, or else before it. It returns 0 if the hunk has no line on the new side.
func firstChangedLine(lines []review.Line) (number int) {
	if at := slices.IndexFunc(lines, func(l review.Line) bool { return l.Mark == '+' }); at >= 0 {
		return lines[at].New
	}
	isPastGap := false
	for _, l := range lines {
		if isPastGap && l.New > 0 {
			return l.New
		}
		isPastGap = isPastGap || l.Mark == '-'
		number = max(number, l.New)
	}
	return number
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
	b.asking = &question{prompt: prompt, isYesNo: true, then: func(string) { b.revert(b.source.workspace, step) }}
}

// revert takes back a step, and then shows the pending changes, or else the conflicts.
func (b *browser) revert(w *workspace.Workspace, step int) {
	ctx := context.Background()
	done, err := w.Revert(ctx, step)
	if errors.Is(err, workspace.ErrRunning) && w == b.source.workspace {
		const prompt = "A task is running, and will see its files change. Go ahead? (y/n)"
		b.asking = &question{prompt: prompt, isYesNo: true, then: func(string) { b.revert(w.Live(), step) }}
		return
	}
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
