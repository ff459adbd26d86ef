package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"
)

// Bytes is a name or an argument. In JSON it is a string if it is UTF-8, and otherwise {"base64": "…"}.
type Bytes string

type encodedBytes struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements json.Marshaler.
func (b Bytes) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(b)) {
		return json.Marshal(string(b))
	}
	return json.Marshal(encodedBytes{[]byte(b)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (b *Bytes) UnmarshalJSON(data []byte) error {
	var err error
	if data[0] == '{' {
		var encoded encodedBytes
		err = decodeStrictly(data, &encoded)
		*b = Bytes(encoded.Base64)
	} else {
		err = json.Unmarshal(data, (*string)(b))
		// Package json replaces whatever is not Unicode with U+FFFD, and the string would then name another file.
		meant := bytes.Count(data, []byte("\uFFFD")) + strings.Count(strings.ToLower(string(data)), `\ufffd`)
		if strings.Count(string(*b), "\uFFFD") > meant {
			return errors.New(`a string is not Unicode; send it as {"base64": "…"}`)
		}
	}
	if strings.Contains(string(*b), "\x00") {
		return errors.New("a name or an argument can't hold a NUL byte")
	}
	return err
}
