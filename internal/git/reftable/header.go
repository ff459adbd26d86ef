package reftable

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

const (
	magic = "REFT"

	versionSHA1    = 1 // its hash goes without saying
	versionAnyHash = 2 // its header names the hash
	idSHA1         = "sha1"
	idSHA256       = "s256"

	shortHeaderSize = 24
	hashIDSize      = 4
	positionsSize   = 5 * 8
	checksumSize    = 4
)

// header is what a table says of itself, at its start and again in its footer.
type header struct {
	version            byte
	blockSize          int // 0 if blocks are not aligned
	minIndex, maxIndex uint64
	hashSize           int
}

// positions says where a table's sections start. 0 is a section that is missing, or that comes first.
type positions struct{ refIndex, logs, logIndex uint64 }

func (h header) size() int {
	if h.version == versionSHA1 {
		return shortHeaderSize
	}
	return shortHeaderSize + hashIDSize
}

func parseHeader(data []byte) (header, error) {
	in := cursor{rest: data}
	if string(in.take(uint64(len(magic)))) != magic {
		return header{}, errors.New("it is not a reftable")
	}
	h := header{hashSize: sha1.Size}
	h.version = byte(in.fixed(1))
	h.blockSize = int(in.fixed(3))
	h.minIndex = in.fixed(8)
	h.maxIndex = in.fixed(8)
	hashID := idSHA1
	if h.version == versionAnyHash {
		hashID = string(in.take(hashIDSize))
	}
	switch {
	case in.err != nil:
		return header{}, in.err
	case h.version != versionSHA1 && h.version != versionAnyHash:
		return header{}, fmt.Errorf("its version, %d, is unknown", h.version)
	case hashID == idSHA256:
		h.hashSize = sha256.Size
	case hashID != idSHA1:
		return header{}, fmt.Errorf("its hash, %q, is unknown", hashID)
	}
	return h, nil
}

func (h header) encode() []byte {
	out := append([]byte(magic), h.version)
	out = appendUint24(out, h.blockSize)
	out = binary.BigEndian.AppendUint64(out, h.minIndex)
	out = binary.BigEndian.AppendUint64(out, h.maxIndex)
	switch {
	case h.version == versionSHA1:
		return out
	case h.hashSize == sha256.Size:
		return append(out, idSHA256...)
	default:
		return append(out, idSHA1...)
	}
}

// cutFooter checks a table's footer, and returns all that comes before it.
func (h header) cutFooter(data []byte) (body []byte, _ positions, _ error) {
	start := len(data) - h.size() - positionsSize - checksumSize
	if start < h.size() {
		return nil, positions{}, errCutShort
	}
	footer := data[start:]
	in := cursor{rest: footer}
	if !bytes.Equal(in.take(uint64(h.size())), data[:h.size()]) {
		return nil, positions{}, errors.New("its footer does not match its header")
	}
	var at positions
	at.refIndex = in.fixed(8)
	in.take(2 * 8) // the object blocks and their index
	at.logs = in.fixed(8)
	at.logIndex = in.fixed(8)
	if uint32(in.fixed(checksumSize)) != crc32.ChecksumIEEE(footer[:len(footer)-checksumSize]) {
		return nil, positions{}, errors.New("its checksum is wrong")
	}
	if max(at.refIndex, at.logs, at.logIndex) >= uint64(start) {
		return nil, positions{}, errors.New("a section starts beyond its end")
	}
	return data[:start], at, nil
}

func (h header) encodeFooter(at positions) []byte {
	const noObjectBlocks = 0 // they only speed up a rare query, and git adds them when it compacts
	out := h.encode()
	for _, position := range []uint64{at.refIndex, noObjectBlocks, noObjectBlocks, at.logs, at.logIndex} {
		out = binary.BigEndian.AppendUint64(out, position)
	}
	return binary.BigEndian.AppendUint32(out, crc32.ChecksumIEEE(out))
}
