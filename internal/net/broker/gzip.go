package broker

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
)

// A reply in gzip goes on as it came, since the task may check its hash or keep it packed. It is unpacked only to be
// searched, and each part goes on once all that it unpacks to is known to hold no value.

var errValueInGzip = errors.New("a compressed reply held the secret, so the rest of it was not passed on")

// gzipBody is such a reply.
type gzipBody struct {
	io.Closer
	mask    mask
	source  teeReader
	plain   io.Reader
	part    []byte // room for what one step unpacks
	unsure  []byte // the end of what is unpacked, which may be the start of a value
	cleared int    // how much of what the source has recorded can go
	err     error
	onValue func()
}

// teeReader keeps what is read through it. As an io.ByteReader, it keeps gzip from reading ahead.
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

// searchGzip returns the body to pass on. If a value is in its first part, that is unpacked and masked.
// onValue hears of one that comes later, which ends the body.
func searchGzip(body io.ReadCloser, m mask, onValue func()) (_ io.ReadCloser, isDecompressed bool) {
	const window = 32 << 10 // the most that gzip unpacks at a time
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
	plain, _ := gzip.NewReader(whole()) // that has read the same header
	return &maskedBody{ReadCloser: readCloser{plain, body}, mask: m}, true
}

type readCloser struct {
	io.Reader
	io.Closer
}

// step unpacks and searches one part.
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
