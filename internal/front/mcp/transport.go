package mcp

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/ws/ws/internal/front/jsonline"
)

// requests reads the client's stream, and filters out malformed lines. It answers those with an error itself, because
// the SDK would close the connection.
type requests struct {
	io.Closer
	lines   *bufio.Reader
	replies *replies
	end     func() // called when the client is gone, to stop its commands at once
	unread  []byte
	version string // of the protocol, as the client asked for it
}

func (r *requests) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if err := r.next(); err != nil {
			r.end()
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

var versionsWithBatches = []string{"2024-11-05", "2025-03-26"}

// next reads one line, and either answers it with an error or leaves it for Read.
func (r *requests) next() error {
	line, isTooLong, err := jsonline.Read(r.lines, sdk.DefaultMaxLineLength-1)
	refuse := func(code int, message string) error {
		return r.replies.refuse(jsonline.IDs(line), code, message)
	}
	switch {
	case isTooLong:
		return r.replies.refuse(jsonline.IDs(line), jsonrpc.CodeParseError,
			"the call is longer than 16 MiB, and was not made; send less at a time")
	case len(line) == 0:
		return err
	case !json.Valid(line):
		return refuse(jsonrpc.CodeParseError, "the line is not JSON; send each message on one line")
	case !isMessage(line):
		return refuse(jsonrpc.CodeInvalidRequest, "the line is not a JSON-RPC 2.0 message")
	case line[0] == '[' && !slices.Contains(versionsWithBatches, r.version):
		return refuse(jsonrpc.CodeInvalidRequest, "this version of the protocol has no batches")
	case r.version == "":
		var first struct {
			Params struct{ ProtocolVersion string }
		}
		_ = json.Unmarshal(line, &first) // the SDK refuses a bad one
		r.version = first.Params.ProtocolVersion
	}
	r.unread = append(line, '\n')
	return nil
}

// isMessage reports whether valid JSON is one JSON-RPC message, or a batch of messages.
func isMessage(data []byte) bool {
	var batch []json.RawMessage
	if data[0] != '[' || json.Unmarshal(data, &batch) != nil {
		batch = []json.RawMessage{data}
	}
	for _, message := range batch {
		if _, err := jsonrpc.DecodeMessage(message); err != nil {
			return false
		}
	}
	return len(batch) > 0
}

// replies is the stream to the client. Each Write is one whole message.
type replies struct {
	io.WriteCloser
	writing sync.Mutex
}

func (r *replies) Write(p []byte) (int, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	return r.WriteCloser.Write(p)
}

// refuse answers each of the ids with an error. With no ids it sends one error that has none, since the protocol allows
// no null there.
func (r *replies) refuse(ids []json.RawMessage, code int, message string) error {
	failure := fmt.Sprintf(`"error":{"code":%d,"message":%q}`, code, message)
	if len(ids) == 0 {
		_, err := fmt.Fprintf(r, `{"jsonrpc":"2.0",%s}`+"\n", failure)
		return err
	}
	for _, id := range ids {
		if _, err := fmt.Fprintf(r, `{"jsonrpc":"2.0","id":%s,%s}`+"\n", id, failure); err != nil {
			return err
		}
	}
	return nil
}
