// Package jsonline reads JSON-RPC messages, one to a line, and finds the ids of those that must be refused. A client
// waits for a reply with its request's id, however malformed or long the request was.
package jsonline

import (
	"bufio"
	"bytes"
	"encoding/json"
)

// Read returns the next line. A line of limit bytes or more is never held whole: Read returns only enough of it for
// IDs.
func Read(from *bufio.Reader, limit int) (line []byte, isTooLong bool, err error) {
	var overflow outline
	for isPart := true; isPart && err == nil; {
		var part []byte
		part, isPart, err = from.ReadLine()
		line = append(line, part...)
		if isTooLong || len(line) >= limit {
			isTooLong = true
			overflow.add(line)
			line = line[:0]
		}
	}
	if isTooLong {
		line = overflow.kept
	}
	return bytes.TrimSpace(line), isTooLong, err
}

// IDs returns the ids of a line's messages, up to the place where the line stops being JSON.
func IDs(line []byte) (ids []json.RawMessage) {
	var o outline
	o.add(line)
	tokens := json.NewDecoder(bytes.NewReader(o.kept))
	for {
		token, err := tokens.Token()
		if err != nil {
			return ids
		}
		for token == json.Delim('{') && tokens.More() {
			key, err := tokens.Token()
			var value json.RawMessage
			if err != nil || tokens.Decode(&value) != nil {
				return ids
			}
			isStringOrNumber := bytes.ContainsAny(value[:1], `"-0123456789`)
			if key == "id" && isStringOrNumber {
				ids = append(ids, value)
			}
		}
	}
}
