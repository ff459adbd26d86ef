package broker

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
)

// A reply in gzip is passed on as it came, because the task may check its hash or keep it compressed. The reply is
// decompressed only to be searched, and each part is passed on once its content is known to hold no value.

var errValueInGzip = errors.New("a compressed reply held the secret, so the rest of it was not passed on")

// gzipBody is the body of a reply in gzip. It ends with an error where a value would appear.
type gzipBody struct {
	io.Closer
	mask    mask
	source  teeReader
	plain   io.Reader
	part    []byte // room for what one step decompresses
	unsure  []byte // the last decompressed bytes, which may be the start of a value
	cleared int    // how many of the source's recorded bytes may be passed on
	err     error
	onValue func()
}

// teeReader keeps a copy of the bytes that are read through it. It is an io.ByteReader, so gzip does not read ahead.
type teeReader struct {
	*bufio.Reader
	recorded bytes.Buffer
}

func (r *teeReader) ReadByte() (byte, error) {
	b, err := r.Reader.ReadByte()
	if err == nil {
		r.recorded.WriteByte(b)
	}
	return b, err
}

func (r *teeReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.recorded.Write(p[:n])
	return n, err
}

// searchGzip returns the body to pass on. If the first part of the reply holds a value, the whole body is decompressed
// and masked. A value that comes later ends the body, and onValue is called.
func searchGzip(body io.ReadCloser, m mask, onValue func()) (_ io.ReadCloser, isDecompressed bool) {
	const window = 32 << 10 // the most that gzip decompresses at a time
	b := &gzipBody{Closer: body, mask: m, part: make([]byte, window), onValue: onValue}
	b.source.Reader = bufio.NewReader(body)
	whole := func() io.Reader { return io.MultiReader(&b.source.recorded, b.source.Reader) }
	var err error
	if b.plain, err = gzip.NewReader(&b.source); err != nil { // it is empty, or only labelled as gzip
		return &maskedBody{ReadCloser: readCloser{whole(), body}, mask: m}, false
	}
	if b.step(); b.err != errValueInGzip {
		return b, false
	}
	plain, _ := gzip.NewReader(whole()) // the same header was read above
	return &maskedBody{ReadCloser: readCloser{plain, body}, mask: m}, true
}

type readCloser struct {
	io.Reader
	io.Closer
}

// step decompresses and searches one part.
func (b *gzipBody) step() {
	var n int
	n, b.err = b.plain.Read(b.part)
	data := append(b.unsure, b.part[:n]...)
	if b.mask.isIn(data) {
		b.err = errValueInGzip
		return
	}
	b.unsure = bytes.Clone(data[len(data)-b.mask.undecided(data):])
	if len(b.unsure) == 0 && b.err == nil || b.err == io.EOF {
		b.cleared = b.source.recorded.Len()
	}
}

func (b *gzipBody) Read(p []byte) (int, error) {
	for b.cleared == 0 && b.err == nil {
		b.step()
	}
	if b.cleared == 0 {
		if b.err == errValueInGzip {
			b.onValue()
		}
		return 0, b.err
	}
	n, _ := b.source.recorded.Read(p[:min(len(p), b.cleared)])
	b.cleared -= n
	return n, nil
}
