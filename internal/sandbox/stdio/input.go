package stdio

import (
	"io"
	"reflect"
	"sync"
)

// parked holds, for each reader, a call of Read that was still under way when its command ended. A Read can't be
// interrupted, so the next command with the same reader takes the call over. An idle reader then costs one goroutine in
// all, and no command eats another's input.
var parked sync.Map // io.Reader → *read

// read is one call of Read. Its results are set when done is closed.
type read struct {
	done chan struct{}
	data []byte
	err  error
}

func startRead(from io.Reader) *read {
	reusable := reflect.ValueOf(from).Comparable()
	if reusable {
		earlier, found := parked.LoadAndDelete(from)
		if found {
			return earlier.(*read)
		}
	}
	r := &read{done: make(chan struct{})}
	go func() {
		buffer := make([]byte, 32<<10)
		n, err := from.Read(buffer)
		r.data = buffer[:n]
		r.err = err
		close(r.done)
		if reusable && n == 0 {
			parked.CompareAndDelete(from, r) // there is nothing to hand on
		}
	}()
	return r
}

func (r *read) park(from io.Reader) {
	if !reflect.ValueOf(from).Comparable() {
		return
	}
	parked.Store(from, r)
	select {
	case <-r.done: // it was no idle reader, and the command has left its input unread
		parked.CompareAndDelete(from, r)
	default:
	}
}

// feed copies a reader to a command until either has ended. It returns the reader's error.
func feed(command io.Writer, from io.Reader, ended <-chan struct{}) error {
	for {
		r := startRead(from)
		select {
		case <-ended:
			r.park(from)
			return nil
		case <-r.done:
		}
		_, err := command.Write(r.data)
		if err != nil || r.err == io.EOF {
			return nil // a command need not read it all
		}
		if r.err != nil {
			return r.err
		}
	}
}
