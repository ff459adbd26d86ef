//go:build linux

package terminal

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// ScreenReset switches off what full-screen programs switch on. It has no effect on a terminal that is in order.
const ScreenReset = "\x1b[?2026l" + // synchronized output
	// Leaving the alternate screen puts the cursor where it was on entering, even if that was long
	// ago. So it is entered first, which changes nothing if it is on, and else notes the present place.
	"\x1b[?1049h" + popKittyKeyboard + "\x1b[?1049l" + popKittyKeyboard + // each screen has its own stack
	"\x1b[?9l\x1b[?1000l\x1b[?1002l\x1b[?1003l" + // mouse reporting
	"\x1b[?1005l\x1b[?1006l\x1b[?1015l\x1b[?1016l" + // and its encodings
	"\x1b[?1004l" + // focus reporting
	"\x1b[?2004l" + // bracketed paste
	"\x1b[?1l\x1b>" + // application cursor keys and keypad
	"\x1b[>4;0m" + // xterm's modifyOtherKeys
	"\x1b[0m" + // colours
	"\x1b[?25h" // the cursor

const popKittyKeyboard = "\x1b[<99u"

// modes are a terminal's termios settings. The fields have types that the messages to init can carry.
type modes struct {
	Input, Output, Control, Local int64
	Keys                          string
}

func readModes(tty int) (modes, error) {
	t, err := unix.IoctlGetTermios(tty, unix.TCGETS)
	if err != nil {
		return modes{}, err
	}
	return modes{int64(t.Iflag), int64(t.Oflag), int64(t.Cflag), int64(t.Lflag), string(t.Cc[:])}, nil
}

// set gives a terminal these modes. It does not wait for output to drain, which might never happen.
func (m modes) set(tty int) {
	t := unix.Termios{Iflag: uint32(m.Input), Oflag: uint32(m.Output), Cflag: uint32(m.Control), Lflag: uint32(m.Local)}
	copy(t.Cc[:], m.Keys)
	withoutStopping(func() { _ = unix.IoctlSetTermios(tty, unix.TCSETS, &t) }) // it may have hung up
}

// ordinary reports whether these are the modes in which a shell starts a command.
func (m modes) ordinary() bool { return m.Local&unix.ICANON != 0 && m.Local&unix.ECHO != 0 }

// editing reports whether these could be the modes of a shell at its prompt.
func (m modes) editing() bool { return m.Local&unix.ICANON == 0 && m.Local&unix.ISIG != 0 }

// madeOrdinary undoes raw mode, for when the modes from before are not known.
func (m modes) madeOrdinary() modes {
	if !m.ordinary() {
		m.Input |= unix.ICRNL
		m.Output |= unix.OPOST
		m.Local |= unix.ICANON | unix.ECHO | unix.ISIG | unix.IEXTEN
	}
	return m
}

// resetScreen writes ScreenReset to a terminal. It gives up if the terminal takes no output, as after Ctrl-S.
func resetScreen(tty int) {
	const patience = 1000 // milliseconds
	withoutStopping(func() {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(tty), Events: unix.POLLOUT}}, patience)
		if ready > 0 || err == unix.EINTR {
			_, _ = unix.Write(tty, []byte(ScreenReset)) // it may have hung up
		}
	})
}

// withoutStopping calls do with SIGTTOU blocked, so that do can change a terminal that belongs to another job.
func withoutStopping(do func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var blocked, old unix.Sigset_t
	blocked.Val[0] = 1 << (unix.SIGTTOU - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &old); err == nil {
		do()
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
	}
}
