// Package text prepares arbitrary bytes for places that expect text. File names, arguments and file content may hold
// any bytes, which JSON must not corrupt and a terminal must not obey. The package also words counts and sizes.
package text

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"
)

// Raw is a string that survives JSON whatever its bytes. Valid UTF-8 is stored as it is. Any other string, or one that
// starts with a NUL, is stored as a NUL followed by base64.
type Raw string

// MarshalText implements encoding.TextMarshaler.
func (r Raw) MarshalText() ([]byte, error) {
	if utf8.ValidString(string(r)) && !strings.HasPrefix(string(r), "\x00") {
		return []byte(r), nil
	}
	return base64.StdEncoding.AppendEncode([]byte{0}, []byte(r)), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Raw) UnmarshalText(data []byte) (err error) {
	if len(data) > 0 && data[0] == 0 {
		data, err = base64.StdEncoding.AppendDecode(nil, data[1:])
	}
	*r = Raw(data)
	return err
}

// Convert converts each string of a list to another string type. The result is never nil.
func Convert[To, From ~string](list []From) []To {
	converted := make([]To, len(list))
	for i, s := range list {
		converted[i] = To(s)
	}
	return converted
}
