package tui

import (
	"github.com/gdamore/tcell/v2"
	"github.com/rivo/uniseg"
)

// question is something that the user answers in the footer.
type question struct {
	prompt  string
	isYesNo bool   // one key answers, and only y goes ahead
	typed   []rune // the answer so far
	then    func(answer string)
}

// answer handles a key while the footer asks a question.
func (b *browser) answer(event *tcell.EventKey) {
	q := b.asking
	switch key := event.Key(); {
	case q.isYesNo && event.Rune() == 'y', !q.isYesNo && key == tcell.KeyEnter:
		b.asking = nil
		q.then(string(q.typed))
	case q.isYesNo, key == tcell.KeyEscape:
		b.asking = nil
	case key == tcell.KeyRune:
		q.typed = append(q.typed, event.Rune())
	case key == tcell.KeyBackspace, key == tcell.KeyBackspace2:
		q.typed = q.typed[:max(len(q.typed)-1, 0)]
	}
}

// line returns the prompt and the answer so far. If they are too wide, it keeps the end, where the user is typing.
func (q *question) line(width int) string {
	line := []rune(q.prompt + string(q.typed))
	line = line[max(len(line)-width, 0):]
	for len(line) > 0 && uniseg.StringWidth(string(line)) > width {
		line = line[1:]
	}
	return string(line)
}
