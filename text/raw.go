// Package text carries bytes through places that expect text. File names,
// arguments and content may hold anything, and must neither be corrupted by
// JSON nor be obeyed by a terminal.
package text

import released "github.com/ws/ws/internal/text"

// Raw is a string that survives JSON whatever its bytes. Valid UTF-8 is stored
// as it is; anything else as a NUL followed by base64.
type Raw = released.Raw

// Convert changes the element type of a list of strings. The result is never nil.
func Convert[To, From ~string](list []From) []To {
	converted := make([]To, len(list))
	for i, s := range list {
		converted[i] = To(s)
	}
	return converted
}
