package acp

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"unicode/utf8"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// These limits keep the editor responsive: it lays out every diff at once, and each diff holds both versions of its
// file in full.
const (
	mostDiffs     = 200
	mostDiffBytes = 8 << 20
	longestText   = 64 << 10
)

// newID returns an ID for a tool call or a request of the relay's own. The agent never learns the ID, and so can't
// change that tool call or answer that request.
func newID() string { return "ws-" + rand.Text() }

// say shows the user a text from ws.
func (r *relay) say(session, words string) {
	r.update(session, object{"sessionUpdate": "agent_message_chunk", "content": verbatim("ws: " + words)})
}

// verbatim returns a block that shows a text as code. Editors render Markdown, so a file name that the agent has chosen
// could otherwise become a link or an image.
func verbatim(content string) object {
	excerpt := text.NewExcerpt(longestText)
	_, _ = excerpt.Write([]byte(content)) // it never fails
	content, _ = excerpt.Take()
	fence := "```"
	for strings.Contains(content, fence) {
		fence += fence
	}
	return textBlock("\n\n" + fence + "text\n" + text.Lines(strings.TrimRight(content, "\n")) + "\n" + fence + "\n\n")
}

// toolText returns a verbatim text as an item of a tool call's content.
func toolText(content string) object { return object{"type": "content", "content": verbatim(content)} }

// showChanges shows a review as a finished tool call: the findings and the list of changes, and then a diff for each
// text file of the project. Each diff comes after its file's name, since Zed does not show a diff's path.
func (r *relay) showChanges(ctx context.Context, session, title string, changes *review.Review) {
	var namedDiffs []object // a name, its diff, the next name, and so on
	var withoutDiff []string
	diffsLeft, bytesLeft := mostDiffs, int64(mostDiffBytes)
	for _, c := range changes.In(review.Project) {
		if c.IsDir() || c.Folded() {
			continue
		}
		var diff object
		size := c.Before().Size + c.New.Size
		if diffsLeft > 0 && size <= bytesLeft {
			diff = diffOf(c)
		}
		if diff == nil {
			withoutDiff = append(withoutDiff, changes.Label(c))
			continue
		}
		diffsLeft--
		bytesLeft -= size
		namedDiffs = append(namedDiffs, toolText(review.Letter(c)+" "+changes.Label(c)), diff)
	}
	var list strings.Builder
	if len(withoutDiff) > 0 {
		list.WriteString("only ws review, in a terminal, shows: " + text.Some(withoutDiff, 10) + "\n")
	}
	_ = changes.WriteStatus(ctx, &list, review.Style{Terminal: true}) // a Builder never fails
	r.update(session, object{
		"sessionUpdate": "tool_call",
		"toolCallId":    newID(),
		"title":         "ws: " + title + ": " + cmp.Or(countOf(changes), "no changes in the project"),
		"kind":          "edit",
		"status":        "completed",
		"content":       append([]object{toolText(list.String())}, namedDiffs...),
	})
}

// countOf sums up a review for a title. It names no file, since an editor may render the title as Markdown.
func countOf(changes *review.Review) string {
	var parts []string
	count := func(n int, noun string) {
		if n > 0 {
			parts = append(parts, text.Count(n, noun))
		}
	}
	count(len(changes.In(review.Project, review.Ignored)), "change")
	count(len(changes.Conflicts()), "conflict")
	count(len(changes.Findings), "finding")
	return strings.Join(parts, ", ")
}

// diffOf returns a change as the protocol's diff, or nil if a diff would mislead or would show a hidden file.
func diffOf(c *review.Change) object {
	before, beforeIsText := textOf(c.Before())
	after, afterIsText := textOf(c.New)
	if !beforeIsText || !afterIsText || c.Hidden || c.Old.Unknown || !utf8.ValidString(c.Path) {
		return nil
	}
	diff := object{"type": "diff", "path": c.Path, "oldText": nil, "newText": after}
	if c.Before().Mode.Exists() {
		diff["oldText"] = before
	}
	return diff
}

// textOf returns the content of a regular file in UTF-8. An absent file counts as empty.
func textOf(v overlay.Version) (content string, isText bool) {
	if !v.Mode.IsRegular() {
		return "", !v.Mode.Exists()
	}
	data, isText, _ := v.Text() // a file that can't be read is no text
	return string(data), isText && utf8.Valid(data)
}
