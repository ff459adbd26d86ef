//go:build linux

package stdio

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// Size is the size of a terminal, in characters.
type Size struct{ Rows, Columns uint16 }

// OpenTerminal is like Open, but all three files are a new pseudo-terminal. keys and screen may be nil.
func OpenTerminal(keys io.Reader, screen io.Writer, size Size) (*Streams, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	s := &Streams{ended: make(chan struct{}), master: master}
	s.give(0, slave)
	s.Files[1] = slave
	s.Files[2] = slave
	// Package pty leaves the master blocking, and deadlines would then have no effect.
	err = errors.Join(unix.SetNonblock(int(master.Fd()), true), s.Resize(size))
	if err != nil {
		s.Close()
		return nil, err
	}
	if screen == nil {
		screen = io.Discard
	}
	s.copying.Go(func() {
		s.writeErrors[1] = drainTerminal(screen, master)
		if s.writeErrors[1] != nil {
			master.Close() // hangs up on the command
		}
	})
	if keys != nil {
		s.copying.Go(func() {
			const ctrlD = 4
			s.readError = feed(master, keys, s.ended)
			_, _ = master.Write([]byte{ctrlD}) // the command may have ended
		})
	}
	return s, nil
}

// Resize sets the size of the terminal from OpenTerminal. The kernel tells the command with SIGWINCH.
func (s *Streams) Resize(size Size) error {
	raw, err := s.master.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
	return errors.Join(closed, err)
}

// drainTerminal is drain for a terminal, which can't tell how much it holds.
func drainTerminal(to io.Writer, master *os.File) error {
	const mostHeld = 128 << 10
	_, err := io.Copy(to, master)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_, err = io.Copy(to, io.LimitReader(impatientReader{master}, mostHeld))
	}
	// A terminal ends with EIO, once no process has it open.
	if errors.Is(err, unix.EIO) || errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}

// impatientReader reads what a file has ready, and fails with os.ErrDeadlineExceeded if there is nothing.
type impatientReader struct{ file *os.File }

func (r impatientReader) Read(p []byte) (int, error) {
	if err := r.file.SetReadDeadline(time.Now().Add(100 * time.Millisecond)); err != nil {
		return 0, err
	}
	return r.file.Read(p)
}
