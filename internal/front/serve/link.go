package serve

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"sync"
	"time"

	"github.com/creachadair/jrpc2"
	"github.com/ws/ws/internal/front/jsonline"
)

// longestMessage bounds the memory that one message can take. Content of any size travels in pieces.
const longestMessage = 16 << 20

// lastReplies is how long the calls that are under way have to finish, after the client's last message.
const lastReplies = 5 * time.Second

// link is the connection to the client, as a channel for jrpc2. The link itself refuses a line that is too long or is
// not JSON, since jrpc2 would answer such a line without its id.
type link struct {
	gone     context.Context // ends when the client has gone, or the server is to stop
	setGone  context.CancelFunc
	messages chan []byte

	writing sync.Mutex
	out     io.Writer

	unanswered sync.Map      // has the id of each call as a key
	answered   chan struct{} // gets a value after a reply
}

func newLink(ctx context.Context, in io.Reader, out io.Writer) *link {
	l := &link{out: out, messages: make(chan []byte), answered: make(chan struct{}, 1)}
	l.gone, l.setGone = context.WithCancel(ctx)
	go l.read(bufio.NewReaderSize(in, 64<<10))
	return l
}

// read passes the client's lines to Recv until they end.
func (l *link) read(lines *bufio.Reader) {
	defer l.setGone()
	for {
		line, isTooLong, err := jsonline.Read(lines, longestMessage)
		switch {
		case isTooLong:
			l.refuse(line, jrpc2.InvalidRequest, "the message is longer than 16 MiB; send content in pieces")
		case len(line) == 0:
		case !json.Valid(line):
			l.refuse(line, jrpc2.ParseError, "the line is not JSON; send each message on one line")
		default:
			select {
			case l.messages <- line:
			case <-l.gone.Done():
				return
			}
		}
		if err != nil {
			return
		}
	}
}

// refuse sends an error for each id that can be found in a line, or one error with a null id.
func (l *link) refuse(line []byte, code jrpc2.Code, message string) {
	ids := jsonline.IDs(line)
	if len(ids) == 0 {
		ids = append(ids, json.RawMessage("null"))
	}
	for _, id := range ids {
		l.encode(map[string]any{"jsonrpc": "2.0", "id": id, "error": jrpc2.Error{Code: code, Message: message}})
	}
}

// notify sends a notification. It bypasses jrpc2, which reads no message while it writes one.
func (l *link) notify(method string, params any) {
	l.encode(map[string]any{"jsonrpc": "2.0", "method": method, "params": params})
}

func (l *link) encode(message any) {
	encoded, err := json.Marshal(message)
	if err != nil {
		panic(err) // every message is made of this package's own types
	}
	_ = l.write(encoded) // a failure ends the link
}

func (l *link) write(message []byte) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	_, err := l.out.Write(append(message, '\n'))
	if err != nil {
		l.setGone()
	}
	return err
}

// Recv returns the client's next message, or io.EOF once the client has gone and its calls are answered.
func (l *link) Recv() ([]byte, error) {
	select {
	case message := <-l.messages:
		for _, id := range jsonline.IDs(message) {
			l.unanswered.Store(string(id), nil)
		}
		return message, nil
	case <-l.gone.Done():
		l.awaitReplies()
		return nil, io.EOF
	}
}

// awaitReplies waits until every call is answered, for at most lastReplies. A client may close the server's input and
// then read its replies, but jrpc2 sends none once Recv has returned io.EOF.
func (l *link) awaitReplies() {
	timeout := time.After(lastReplies)
	for l.hasUnanswered() {
		select {
		case <-l.answered:
		case <-timeout:
			return
		}
	}
}

func (l *link) hasUnanswered() bool {
	for range l.unanswered.Range {
		return true
	}
	return false
}

// Send writes a reply.
func (l *link) Send(reply []byte) error {
	for _, id := range jsonline.IDs(reply) {
		l.unanswered.Delete(string(id))
	}
	select {
	case l.answered <- struct{}{}:
	default:
	}
	return l.write(reply)
}

// Close does nothing, since the reader and the writer belong to the caller of Serve.
func (l *link) Close() error { return nil }
