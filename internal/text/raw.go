// Package text holds only the definition of Raw, which released types name by this path.
// Use the public package text.
package text

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"
)

// Raw is explained at its public name.
type Raw string

func (r Raw) MarshalText() ([]byte, error) {
	if utf8.ValidString(string(r)) && !strings.HasPrefix(string(r), "\x00") {
		return []byte(r), nil
	}
	return base64.StdEncoding.AppendEncode([]byte{0}, []byte(r)), nil
}

func (r *Raw) UnmarshalText(data []byte) (err error) {
	if len(data) > 0 && data[0] == 0 {
		data, err = base64.StdEncoding.AppendDecode(nil, data[1:])
	}
	*r = Raw(data)
	return err
}
