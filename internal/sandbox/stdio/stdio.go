//go:build linux

// Package stdio turns a command's reader and writers into the three files that a
// process needs, and copies between them.
//
// It differs from os/exec in how it ends. A process that the command left behind
// may hold the pipes open, and a reader may never return, so Close waits for
// neither. It does wait for all that the command wrote to reach its writer.
package stdio

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Streams connects one command's standard input, output and error to the caller's reader and writers.
type Streams struct {
	Files [3]*os.File // what to give the command

	opened  []*os.File // those of Files that are ours to close
	outputs []*os.File // our ends of the output pipes
	input   *os.File   // our end of the input pipe
	master  *os.File   // our end of the terminal, if the command has one
	ended   chan struct{}
	copying sync.WaitGroup

	readError   error
	writeErrors [3]error
}

// Open makes the files for a command, and starts copying. An *os.File is passed on as it is, and nil means /dev/null.
func Open(stdin io.Reader, stdout, stderr io.Writer) (*Streams, error) {
	s := &Streams{ended: make(chan struct{})}
	err := errors.Join(s.connectInput(stdin), s.connectOutput(1, stdout))
	if reflect.ValueOf(stdout).Comparable() && stdout == stderr {
		s.Files[2] = s.Files[1]
	} else {
		err = errors.Join(err, s.connectOutput(2, stderr))
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Streams) give(number int, file *os.File) {
	file.Fd() // makes it blocking, as programs expect
	s.Files[number] = file
	s.opened = append(s.opened, file)
}

func (s *Streams) giveNull(number int) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err == nil {
		s.give(number, null)
	}
	return err
}

func (s *Streams) connectInput(from io.Reader) error {
	file, isFile := from.(*os.File)
	if from == nil || (isFile && file == nil) {
		return s.giveNull(0)
	}
	if isFile {
		s.Files[0] = file
		return nil
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	s.give(0, theirs)
	s.input = ours
	s.copying.Go(func() {
		if section, isSection := from.(*io.SectionReader); isSection {
			splice(ours, section)
		}
		s.readError = feed(ours, from, s.ended)
		ours.Close()
	})
	return nil
}

func (s *Streams) connectOutput(number int, to io.Writer) error {
	file, isFile := to.(*os.File)
	if to == nil || (isFile && file == nil) {
		return s.giveNull(number)
	}
	if isFile {
		s.Files[number] = file
		return nil
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	s.give(number, theirs)
	s.outputs = append(s.outputs, ours)
	s.copying.Go(func() {
		s.writeErrors[number] = drain(to, ours)
		ours.Close() // after a failed write, the command gets EPIPE
	})
	return nil
}

// drain copies a pipe to its end. If the pipe's deadline comes first, drain still copies what the pipe holds by then,
// however slow the writer is.
func drain(to io.Writer, pipe *os.File) error {
	_, err := io.Copy(to, pipe)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	raw, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	waiting := 0
	err = raw.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	if err := errors.Join(err, pipe.SetReadDeadline(time.Time{})); err != nil {
		return err
	}
	_, err = io.CopyN(to, pipe, int64(waiting))
	return err
}

// straggling is how long a process that outlives its command may go on writing.
const straggling = 2 * time.Second

// Close must be called once the command has ended. It returns when the command's output has reached the writers.
func (s *Streams) Close() {
	close(s.ended)
	for _, file := range s.opened {
		file.Close()
	}
	if s.input != nil {
		s.input.Close()
	}
	for _, pipe := range s.outputs {
		_ = pipe.SetReadDeadline(time.Now().Add(straggling)) // it is closed already if all is copied
	}
	if s.master != nil {
		defer s.master.Close()
		_ = s.master.SetWriteDeadline(time.Now())
		_ = s.master.SetReadDeadline(time.Now().Add(straggling))
	}
	s.copying.Wait()
}

// InputError returns, after Close, the reader's error that kept the command from getting all of its input, or nil.
func (s *Streams) InputError() error {
	if s.readError == nil {
		return nil
	}
	return fmt.Errorf("reading the command's input: %w", s.readError)
}

// OutputError returns, after Close, the writers' errors that lost some of the command's output, or nil.
func (s *Streams) OutputError() error {
	err := errors.Join(s.writeErrors[:]...)
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing the command's output: %w", err)
}
