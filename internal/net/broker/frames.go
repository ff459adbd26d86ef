package broker

import "encoding/binary"

// frames follows the stream that a WebSocket's server sends (RFC 6455, 5.2), to tell where its messages end.
type frames struct {
	header  []byte // the part of the next frame's header that has arrived
	left    uint64 // the bytes of the current frame's payload that are still to come
	isFinal bool   // the current frame is the last of its message
}

// follow takes the next bytes of the stream, and reports whether they end at the end of a message.
func (f *frames) follow(data []byte) bool {
	for len(data) > 0 {
		if f.left > 0 {
			n := min(f.left, uint64(len(data)))
			f.left -= n
			data = data[n:]
			continue
		}
		f.header = append(f.header, data[0])
		data = data[1:]
		if size, isWhole := payloadSize(f.header); isWhole {
			f.left, f.isFinal, f.header = size, f.header[0]&0x80 != 0, nil
		}
	}
	return f.isFinal && f.left == 0 && f.header == nil
}

func payloadSize(header []byte) (size uint64, isWhole bool) {
	const inTwoBytes, inEightBytes = 126, 127
	switch {
	case len(header) == 2 && header[1]&0x7f < inTwoBytes:
		return uint64(header[1] & 0x7f), true
	case len(header) == 4 && header[1]&0x7f == inTwoBytes:
		return uint64(binary.BigEndian.Uint16(header[2:])), true
	case len(header) == 10 && header[1]&0x7f == inEightBytes:
		return binary.BigEndian.Uint64(header[2:]), true
	}
	return 0, false
}
