package export

import (
	"cmp"
	"context"
	"fmt"
	"unicode/utf8"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/state/store"
)

// message describes the steps since the last export to the branch. A step's label, such as an agent's prompt, says best
// what the step was for, so the first label is the subject.
func (x *export) message(ctx context.Context, h *store.Head) string {
	const longestSubject, longestBody = 72, 4000
	steps, _ := x.workspace.Project.Store.Steps(ctx, h) // the steps only add detail to the message
	subject, body := "", ""
	for _, step := range steps[min(x.target.last.Step, len(steps)):] {
		if step.Changed == 0 || step.Command.IsOwn("sync") || len(body) > longestBody {
			continue
		}
		label := text.Line(string(step.Command.Label))
		subject = cmp.Or(subject, label)
		body += fmt.Sprintf("Step %d: %.500s\n", step.Head.Step, cmp.Or(label, text.Command(step.Command.Args()...)))
	}
	if utf8.RuneCountInString(subject) > longestSubject {
		subject = fmt.Sprintf("%.*s…", longestSubject-1, subject)
	}
	return cmp.Or(subject, fmt.Sprintf("Changes from workspace %q", x.workspace.Name)) + "\n\n" + body
}
