package terminal

import (
	"sync"

	"github.com/ws/ws/internal/sandbox/rawfd"
)

// Note is what a client tells init about its terminal, so that init can restore the terminal if the client is killed.
type Note struct {
	Found      modes // the modes before the command started
	Latest     modes // the modes when the client last read them
	Foreground bool  // the client's job has the terminal
	HasScreen  bool  // the terminal shows the command's streams, and understands escape sequences
	JobControl bool  // a shell takes the terminal back as soon as the client is gone
}

// Rescue lets init restore a command's terminal when the command's client has been killed. The zero value is ready to
// use, and does nothing until it has learned of a terminal.
type Rescue struct {
	mu        sync.Mutex
	tty       []int // the terminal, and then any descriptor that only has to stay open
	note      Note
	abandoned bool
	finished  bool
}

// Learn records the client's latest Note, and takes over the descriptors that came with it. Only the first Note has
// any, and the first of them is the terminal.
func (r *Rescue) Learn(note Note, tty []int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.finished {
		rawfd.Close(tty...)
		return
	}
	r.note = note
	r.tty = append(r.tty, tty...)
}

// Abandon is called when the client is gone. It restores the modes at once, without waiting for the command to be
// killed, because the shell or script that waited for the client is already going on.
func (r *Rescue) Abandon() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abandoned = true
	if r.isNeeded() {
		r.restoreModes()
	}
}

// Finish is called when the command has ended and can write no more. If the client is gone, Finish restores the modes
// again and resets the screen. In any case it closes the descriptors.
func (r *Rescue) Finish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isNeeded() {
		r.restoreModes()
		if r.note.HasScreen {
			resetScreen(r.tty[0])
		}
	}
	rawfd.Close(r.tty...)
	r.tty = nil
	r.finished = true
}

func (r *Rescue) isNeeded() bool { return r.abandoned && r.note.Foreground && len(r.tty) > 0 }

func (r *Rescue) restoreModes() {
	now, err := readModes(r.tty[0])
	shellIsAtPrompt := r.note.JobControl && now.editing() && now != r.note.Latest
	if err == nil && now != r.note.Found && !shellIsAtPrompt {
		r.note.Found.set(r.tty[0])
	}
}
