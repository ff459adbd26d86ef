//go:build unix

package journal

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
)

const (
	version       = 1
	typeSignature = "signature"

	// TypeSnapshot is the type of the records that Checkpoint writes.
	TypeSnapshot = "snapshot"
)

// Record is one entry of the log.
type Record struct {
	Version int             `json:"v"`
	Seq     int64           `json:"seq"`
	Prev    string          `json:"prev"`
	Time    time.Time       `json:"time"`
	Type    string          `json:"type"`
	Data    json.RawMessage `json:"data"`
}

// ErrNewer means that a later release wrote the log.
var ErrNewer = errors.New("the journal was written by a newer version of ws")

// DamageError says where a log stops making sense.
type DamageError struct {
	File   string
	Offset int // in the uncompressed segment
	Reason string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the journal %s is damaged at byte %d: %s", e.File, e.Offset, e.Reason)
}

const crcLen = len("01234567 ")

func checksum(body []byte) uint32 { return crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)) }

func encode(r Record) ([]byte, error) {
	body, err := json.Marshal(r)
	return fmt.Appendf(nil, "%08x %s\n", checksum(body), body), err
}

func intact(line []byte) bool {
	if len(line) <= crcLen || line[crcLen-1] != ' ' || line[len(line)-1] != '\n' {
		return false
	}
	var sum [4]byte
	var digits [crcLen - 1]byte
	binary.BigEndian.PutUint32(sum[:], checksum(line[crcLen:len(line)-1]))
	hex.Encode(digits[:], sum[:])
	return bytes.HasPrefix(line, digits[:])
}

func decode(line []byte) (r Record, err error) {
	if err = json.Unmarshal(line[crcLen:], &r); err == nil && r.Version > version {
		err = ErrNewer
	}
	return r, err
}

// hasType looks at the envelope only, which is much cheaper than decoding.
func hasType(line []byte, kind string) bool {
	_, rest, _ := bytes.Cut(line, []byte(`"type":"`))
	return bytes.HasPrefix(rest, []byte(kind+`"`))
}

func hashLine(line []byte) string {
	sum := sha256.Sum256(line)
	return hex.EncodeToString(sum[:])
}

// split returns a segment's intact lines and their total length. If that is
// less than all of data and err is nil, the rest is a torn tail.
func split(file string, data []byte) (lines [][]byte, length int, err error) {
	for line := range bytes.Lines(data) {
		if !intact(line) {
			break
		}
		lines = append(lines, line)
		length += len(line)
	}
	for line := range bytes.Lines(data[length:]) {
		// A tear loses the end of a write or leaves zeros. It doesn't alter bytes.
		whole := line[len(line)-1] == '\n' && bytes.IndexByte(line, 0) < 0
		afterZeros := line[bytes.LastIndexByte(line, 0)+1:]
		lostNewline := intact(append(line[:len(line)-1:len(line)-1], '\n')) && line[len(line)-1] != 0
		if whole || lostNewline || intact(afterZeros) {
			return lines, length, &DamageError{file, length, "a record fails its checksum"}
		}
	}
	return lines, length, nil
}

// Head names the end of a log: the last record's number and hash.
type Head struct {
	Seq  int64  `json:"seq"`
	Hash string `json:"hash"`
}

// follow decodes line and checks that it continues the chain. A zero Head
// accepts any record, since the start of a log may have expired.
func (h *Head) follow(file string, offset int, line []byte) (Record, error) {
	r, err := decode(line)
	switch {
	case errors.Is(err, ErrNewer):
		return r, err
	case err != nil:
		return r, &DamageError{file, offset, err.Error()}
	case h.Seq != 0 && r.Seq != h.Seq+1:
		return r, &DamageError{file, offset, fmt.Sprintf("record %d follows record %d", r.Seq, h.Seq)}
	case h.Seq != 0 && r.Prev != h.Hash:
		return r, &DamageError{file, offset, fmt.Sprintf("record %d was altered", h.Seq)}
	}
	*h = Head{r.Seq, hashLine(line)}
	return r, nil
}
