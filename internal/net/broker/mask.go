package broker

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// mask holds every spelling of the values that a reply must not contain: plain, and escaped for URLs, JSON and base64.
// Masking replaces a spelling with as many stars, so that lengths stay right.
type mask [][]byte

func maskOf(credentials []Credential) (m mask) {
	var spellings []string
	for _, c := range credentials {
		if !c.CanBeMasked() {
			continue
		}
		quoted := inJSON(c.Value)
		spellings = append(spellings, c.Value, url.QueryEscape(c.Value), url.PathEscape(c.Value))
		spellings = append(spellings, quoted, strings.ReplaceAll(quoted, "/", `\/`))
		spellings = append(spellings, inBase64(c.Value)...)
	}
	// The longest spelling comes first. Otherwise a value that contains another value would show in part.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	for _, spelling := range slices.Compact(spellings) {
		m = append(m, []byte(spelling))
	}
	return m
}

func inJSON(value string) string {
	quoted, _ := json.Marshal(value) // a string can't fail
	return string(quoted[1 : len(quoted)-1])
}

// inBase64 returns the characters that a value becomes inside base64 text, at each of the three alignments. It leaves
// out the characters at the ends, which depend on the neighbouring bytes too.
func inBase64(value string) (spellings []string) {
	const bitsInCharacter = 6
	for before := range 3 {
		data := append(make([]byte, before), value...)
		first := (8*before + bitsInCharacter - 1) / bitsInCharacter
		end := 8 * len(data) / bitsInCharacter
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			spellings = append(spellings, encoding.EncodeToString(data)[first:end])
		}
	}
	return spellings
}

// apply masks data in place.
func (m mask) apply(data []byte) {
	for _, spelling := range m {
		for rest := data; ; {
			at := bytes.Index(rest, spelling)
			if at < 0 {
				break
			}
			copy(rest[at:], bytes.Repeat([]byte("*"), len(spelling)))
			rest = rest[at+len(spelling):]
		}
	}
}

func (m mask) isIn(data []byte) bool {
	return slices.ContainsFunc(m, func(spelling []byte) bool { return bytes.Contains(data, spelling) })
}

func (m mask) text(s string) string {
	data := []byte(s)
	m.apply(data)
	return string(data)
}

func (m mask) header(h http.Header) {
	for name, values := range h {
		for i := range values {
			values[i] = m.text(values[i])
		}
		inName := func(spelling []byte) bool {
			return strings.Contains(strings.ToLower(name), strings.ToLower(string(spelling)))
		}
		if slices.ContainsFunc(m, inName) {
			delete(h, name)
		}
	}
}

// undecided returns how many bytes at the end of data may be the start of a spelling.
func (m mask) undecided(data []byte) (count int) {
	for _, spelling := range m {
		for n := min(len(spelling)-1, len(data)); n > count; n-- {
			if bytes.HasSuffix(data, spelling[:n]) {
				count = n
			}
		}
	}
	return count
}

// maskedBody masks a stream. It holds back only what may turn out to be a value, so events arrive as they are sent.
type maskedBody struct {
	io.ReadCloser
	mask    mask
	frames  *frames // nil unless the stream is a WebSocket
	pending []byte
	ready   int // how many of the pending bytes may be passed on
	err     error
}

func (b *maskedBody) Read(p []byte) (int, error) {
	for b.ready == 0 && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.ReadCloser.Read(p)
		b.pending = append(b.pending, p[:n]...)
		b.mask.apply(b.pending)
		b.ready = len(b.pending)
		endsMessage := b.frames != nil && b.frames.follow(p[:n])
		if b.err != io.EOF && !endsMessage {
			b.ready -= b.mask.undecided(b.pending)
		}
	}
	if b.ready == 0 {
		return 0, b.err
	}
	n := copy(p, b.pending[:b.ready])
	b.pending = b.pending[n:]
	b.ready -= n
	return n, nil
}

// maskedSocket is the body of a WebSocket, which can be written to as well.
type maskedSocket struct {
	*maskedBody
	io.Writer
}

// maskedWriter masks the headers of interim replies too, which the reverse proxy passes on by itself.
type maskedWriter struct {
	http.ResponseWriter
	mask mask
}

func (w maskedWriter) WriteHeader(status int) {
	w.mask.header(w.Header())
	w.ResponseWriter.WriteHeader(status)
}

func (w maskedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
