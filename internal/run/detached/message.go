//go:build linux

package detached

import "golang.org/x/sys/unix"

// message is what a viewer and a holder send each other, as JSON. A viewer's first message has a Size.
type message struct {
	Data []byte `json:",omitempty"` // keys from the viewer, or output from the holder
	Size *size  `json:",omitempty"` // of the viewer's terminal
	End  *End   `json:",omitempty"` // the holder's last message
}

// End says why a viewer is no longer attached. workspace.Detachment explains the fields.
type End struct {
	Exited   bool
	ExitCode int
	Replaced bool
}

// size is the size of a terminal, in characters.
type size struct{ Rows, Columns uint16 }

// sizeOf returns a terminal's size, or zero if tty is no terminal or has no size.
func sizeOf(tty int) size {
	window, err := unix.IoctlGetWinsize(tty, unix.TIOCGWINSZ)
	if err != nil {
		return size{}
	}
	return size{window.Row, window.Col}
}

func (s size) isKnown() bool { return s.Rows > 0 && s.Columns > 0 }

// set gives a terminal this size, if it is known. The kernel tells the terminal's programs of any change.
func (s size) set(tty int) {
	if s.isKnown() {
		_ = unix.IoctlSetWinsize(tty, unix.TIOCSWINSZ, &unix.Winsize{Row: s.Rows, Col: s.Columns}) // tty is our own
	}
}
