package serve

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"sync/atomic"

	"github.com/creachadair/jrpc2"
	"github.com/ws/ws/workspace"
)

// These bound the output that a slow client can have waiting. A call whose window is full waits, and other calls go on.
const (
	window       = 8        // how many of a call's output notifications may lack an ack
	longestPiece = 64 << 10 // the most bytes in one of them
)

// CallID is the id of a request that has no reply yet.
type CallID = json.RawMessage

// ofCall is the parameter of every message about another call.
type ofCall struct {
	Call CallID `json:"call"`
}

type started struct {
	ofCall
	Ports []workspace.Port `json:"ports"`
}

type output struct {
	ofCall
	Stream string `json:"stream"` // stdout or stderr
	Data   []byte `json:"data"`
}

// stream is the state of a call that has input, output or a command.
type stream struct {
	ctx     context.Context // ends with the call, or when the client has gone
	id      ofCall
	link    *link
	unacked chan struct{} // has a value for each output notification without an ack
	isCut   atomic.Bool   // some output was dropped, and so all later output is too: the client sees no gap

	input   *io.PipeReader
	feeding atomic.Pointer[io.PipeWriter]
	process atomic.Pointer[workspace.Process]
}

// openStream makes the stream of the call that ctx belongs to. Other messages can name that call until end is called.
func (s *server) openStream(ctx context.Context) (_ *stream, end func(), _ error) {
	request := jrpc2.InboundRequest(ctx)
	if request.IsNotification() {
		return nil, nil, usage("the request needs an id")
	}
	ctx, cancel := context.WithCancel(ctx)
	unregister := context.AfterFunc(s.link.gone, cancel)
	st := &stream{ctx: ctx, id: ofCall{CallID(request.ID())}, link: s.link, unacked: make(chan struct{}, window)}
	s.streams.Store(request.ID(), st)
	return st, func() {
		s.streams.Delete(request.ID())
		unregister()
		cancel()
		if st.input != nil {
			st.input.Close()
		}
	}, nil
}

func (s *server) streamOf(id ofCall) (*stream, error) {
	found, ok := s.streams.Load(string(id.Call))
	if !ok {
		return nil, errEnded()
	}
	return found.(*stream), nil
}

func errEnded() error { return usage("the command has ended, or has not started yet") }

// reader returns a reader of the data in the client's "input" requests for this call. It may be called once.
func (st *stream) reader() io.Reader {
	var feeding *io.PipeWriter
	st.input, feeding = io.Pipe()
	st.feeding.Store(feeding)
	return st.input
}

// announce tells the client that the call has started.
func (st *stream) announce(ports []workspace.Port) {
	st.link.notify("started", started{st.id, append([]workspace.Port{}, ports...)})
}

// outputWriter sends what is written to it as output notifications.
type outputWriter struct {
	*stream
	name string
}

func (w outputWriter) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, longestPiece) {
		if w.awaitRoom() {
			w.link.notify("output", output{w.id, w.name, piece})
		}
	}
	return len(data), nil
}

// awaitRoom waits until the window has room, and takes it. A call that is cancelled waits no more, and loses the rest
// of its output once the window is full.
func (st *stream) awaitRoom() bool {
	if st.isCut.Load() {
		return false
	}
	select {
	case st.unacked <- struct{}{}:
		return true
	default:
	}
	select {
	case st.unacked <- struct{}{}:
		return true
	case <-st.ctx.Done():
		st.isCut.Store(true)
		return false
	}
}

func (s *server) ack(_ context.Context, p ofCall) (nothing, error) {
	if st, err := s.streamOf(p); err == nil { // the last acks come after the reply
		select {
		case <-st.unacked:
		default:
		}
	}
	return nothing{}, nil
}

type inputParams struct {
	ofCall
	Data []byte `json:"data,omitempty"`
	End  bool   `json:"end,omitempty"`
}

func (s *server) input(ctx context.Context, p inputParams) (nothing, error) {
	// Input can wait for the command, and jrpc2 holds all later messages back while it handles a notification.
	if jrpc2.InboundRequest(ctx).IsNotification() {
		return nothing{}, usage("the request needs an id")
	}
	st, err := s.streamOf(p.ofCall)
	if err != nil {
		return nothing{}, err
	}
	feeding := st.feeding.Load()
	if feeding == nil {
		return nothing{}, usage("the call takes no input")
	}
	if len(p.Data) > 0 {
		if _, err := feeding.Write(p.Data); err != nil {
			return nothing{}, usage("the command or its input has ended")
		}
	}
	if p.End {
		feeding.Close()
	}
	return nothing{}, nil
}

func (s *server) cancel(ctx context.Context, p ofCall) (nothing, error) {
	jrpc2.ServerFromContext(ctx).CancelRequest(string(p.Call))
	return nothing{}, nil
}
