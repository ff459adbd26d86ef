package native

import (
	"sync"
)

// terminalNote is what a client tells init of its terminal, in case the client is killed.
type terminalNote struct {
	Found      modes // before the command
	Latest     modes // at the client's last look
	Foreground bool
	HasScreen  bool
	JobControl bool // a shell takes the terminal back as soon as the client is gone
}

// terminalRescue is how init puts a command's terminal in order when its client can't.
type terminalRescue struct {
	sync.Mutex
	tty       []int // the terminal, and then any descriptor that only has to stay open
	note      terminalNote
	abandoned bool
	finished  bool
}

// learn takes a note. The first comes with the terminal.
func (r *terminalRescue) learn(note terminalNote, tty []int) {
	r.Lock()
	defer r.Unlock()
	if r.finished {
		closeAll(tty)
		return
	}
	r.note = note
	r.tty = append(r.tty, tty...)
}

// abandon says that the client is gone. Whoever waited for it is already going on, so the
// modes can't wait until the command has been killed.
func (r *terminalRescue) abandon() {
	r.Lock()
	defer r.Unlock()
	r.abandoned = true
	if r.isNeeded() {
		r.restoreModes()
	}
}

// finish is called when the command has ended, and can write no more.
func (r *terminalRescue) finish() {
	r.Lock()
	defer r.Unlock()
	if r.isNeeded() {
		r.restoreModes()
		if r.note.HasScreen {
			resetScreen(r.tty[0])
		}
	}
	closeAll(r.tty)
	r.tty = nil
	r.finished = true
}

func (r *terminalRescue) isNeeded() bool { return r.abandoned && r.note.Foreground && len(r.tty) > 0 }

func (r *terminalRescue) restoreModes() {
	now, err := readModes(r.tty[0])
	shellIsAtPrompt := r.note.JobControl && now.editing() && now != r.note.Latest
	if err == nil && now != r.note.Found && !shellIsAtPrompt {
		r.note.Found.set(r.tty[0])
	}
}
