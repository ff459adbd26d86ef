// Package text carries bytes through places that expect text. File names,
// arguments and content may hold anything, and must neither be corrupted by
// JSON nor be obeyed by a terminal.
package text

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"
)

// Raw is a string that survives JSON whatever its bytes. Valid UTF-8 is stored
// as it is; anything else as a NUL followed by base64.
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

// Convert changes the element type of a list of strings. The result is never nil.
func Convert[To, From ~string](list []From) []To {
	converted := make([]To, len(list))
	for i, s := range list {
		converted[i] = To(s)
	}
	return converted
}
