package acp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/ws/ws/internal/base/text"
)

const (
	longestLine = 64 << 20 // a prompt may hold images
	longestID   = 1 << 10
)

// The error codes of JSON-RPC.
const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603
)

var (
	errTooLong   = fmt.Errorf("a message is longer than %s", text.Size(longestLine))
	errNotJSON   = errors.New("a line is not JSON in UTF-8")
	errNoMessage = errors.New("a message is neither a request, a notification nor a response")
)

// object is a JSON object. Unlike a struct, a map is decoded by exact keys, as the editor and the agent decode theirs.
type object = map[string]any

// message is a request, which has an ID and a Method; a notification, which has only a Method; or a response.
type message struct {
	ID                    json.RawMessage
	Method                string
	Params, Result, Error json.RawMessage
}

func (m message) isRequest() bool { return m.Method != "" && m.ID != nil }

// key returns the message's ID in a canonical form, since a response may escape the ID differently from its request.
func (m message) key() string { return string(encode(decode(m.ID))) }

// line returns the message as it is sent.
func (m message) line() []byte {
	line := []byte(`{"jsonrpc":"2.0"`)
	add := func(name string, value json.RawMessage) {
		if value != nil {
			line = fmt.Appendf(line, `,"%s":%s`, name, value)
		}
	}
	add("id", m.ID)
	if m.Method != "" {
		add("method", encode(m.Method))
	}
	add("params", m.Params)
	add("result", m.Result)
	add("error", m.Error)
	// Some readers end a line at a carriage return, which JSON allows between tokens, or at a character such as U+2028,
	// which text.JSON escapes. With either, the agent could hide a second, unchecked message inside this one.
	line = bytes.ReplaceAll(line, []byte("\r"), nil)
	return append(text.JSON(line), "}\n"...)
}

func success(id json.RawMessage, result any) message { return message{ID: id, Result: encode(result)} }

// failure returns an error response. Without an id, the response answers no request in particular.
func failure(id json.RawMessage, code int, why string) message {
	if id == nil {
		id = json.RawMessage("null")
	}
	return message{ID: id, Error: encode(object{"code": code, "message": "ws: " + why})}
}

// readLine returns the next line that is not blank. For a line that is too long, it returns the start with errTooLong,
// and leaves at least the newline unread.
func readLine(from *bufio.Reader) (line []byte, _ error) {
	for {
		part, err := from.ReadSlice('\n')
		line = append(line, part...)
		switch {
		case len(line) > longestLine:
			_ = from.UnreadByte() // a byte has just been read
			return line, errTooLong
		case err == bufio.ErrBufferFull:
		case len(bytes.TrimSpace(line)) > 0:
			return bytes.TrimSpace(line), nil
		case err != nil:
			return nil, io.EOF // a stream that can't be read has ended too
		default:
			line = line[:0]
		}
	}
}

// skipLine reads to the end of a line.
func skipLine(from *bufio.Reader) {
	for err := bufio.ErrBufferFull; err == bufio.ErrBufferFull; {
		_, err = from.ReadSlice('\n')
	}
}

// envelope holds the members of a message by their exact names. If a name is repeated, the last value counts.
type envelope map[string]json.RawMessage

// split returns the messages on a line: one, or those of a batch. The protocol has no batches, so each message is
// treated as if it had a line of its own. A value that is no object gives an empty envelope.
func split(line []byte) ([]envelope, error) {
	batch := make([]envelope, 1)
	var into any = &batch[0]
	if line[0] == '[' {
		into = &batch
	}
	_, isMalformed := errors.AsType[*json.SyntaxError](json.Unmarshal(line, into))
	if isMalformed || !utf8.Valid(line) {
		return nil, errNotJSON
	}
	if len(batch) == 0 {
		batch = append(batch, nil)
	}
	return batch, nil
}

// parse makes a message of an envelope, and drops any member that JSON-RPC does not define. Even with an error, the
// result has the ID if that is valid, so that the caller can answer.
func parse(members envelope) (m message, _ error) {
	m.ID = members["id"]
	if m.ID != nil && !isID(m.ID) {
		return message{}, errNoMessage
	}
	if method, isCall := members["method"]; isCall {
		if json.Unmarshal(method, &m.Method) != nil || m.Method == "" {
			return m, errNoMessage
		}
		m.Params = members["params"]
		return m, nil
	}
	if problem := members["error"]; problem != nil && string(problem) != "null" {
		m.Error = problem
	} else {
		m.Result = members["result"]
	}
	if m.ID == nil || m.Result == nil && m.Error == nil {
		return m, errNoMessage
	}
	return m, nil
}

func isID(value json.RawMessage) bool {
	return len(value) <= longestID && !bytes.ContainsAny(value[:1], "{[tf") // a string, a number or null
}

// idOf finds the ID in the start of a line that can't be parsed, so that the error can answer the right request.
func idOf(start []byte) json.RawMessage {
	decoder := json.NewDecoder(bytes.NewReader(start))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil
	}
	for {
		var value json.RawMessage
		name, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			return nil
		}
		if name == "id" && isID(value) && utf8.Valid(value) {
			return value
		}
	}
}

// decode returns the value of valid JSON, with its numbers as they were written. No data gives nil.
func decode(data json.RawMessage) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // split has checked the line
	return value
}

// encode returns a value as JSON, with no white space between its tokens.
func encode(value any) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // can't fail: values here are strings, numbers, maps and lists, or decoded JSON
	return bytes.TrimSpace(out.Bytes())
}

// member returns value[names[0]][names[1]]… from nested objects, or the zero value if that is missing or is not a T.
func member[T any](value any, names ...string) T {
	for _, name := range names {
		members, _ := value.(object)
		value = members[name]
	}
	found, _ := value.(T)
	return found
}

func textBlock(content string) object { return object{"type": "text", "text": content} }
