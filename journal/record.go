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
	"strconv"
	"strings"
	"time"
)

const (
	version       = 3
	typeSignature = "signature"

	// TypeSummary is the type of the summary records that Summarize writes.
	TypeSummary = "snapshot"
)

// Record is one entry of the log.
type Record struct {
	Version int             `json:"v"`    // of the format
	Seq     int64           `json:"seq"`  // the record's number, from 1
	Prev    string          `json:"prev"` // the SHA-256 of the line before, in hex
	Time    time.Time       `json:"time"`
	Type    string          `json:"type"`
	Data    json.RawMessage `json:"data"`
}

// ErrNewer means that a later release of ws wrote the log, in a format that this release can't read.
var ErrNewer = errors.New("the journal was written by a newer version of ws")

// DamageError reports that the log was altered in a way that no crash explains, and says where.
type DamageError struct {
	File   string
	Offset int // in the uncompressed segment
	Reason string
}

// Error implements error.
func (e *DamageError) Error() string {
	return fmt.Sprintf("the journal %s is damaged at byte %d: %s", e.File, e.Offset, e.Reason)
}

const crcLen = len("01234567 ")

func checksum(body []byte) uint32 { return crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)) }

// envelope is a record as it is stored.
type envelope struct {
	Record
	// Synced is how many bytes of the segment were known to be durable when the record was written. The first release
	// did not write this field.
	Synced *int `json:"synced,omitempty"`
}

func encode(r Record, synced int) ([]byte, error) {
	body, err := json.Marshal(envelope{r, &synced})
	return fmt.Appendf(nil, "%08x %s\n", checksum(body), body), err
}

// syncedBefore returns the synced field of an intact line, and whether the line has that field.
func syncedBefore(line []byte) (size int, said bool) {
	const key = `,"synced":`
	at := bytes.LastIndex(line, []byte(key))
	if at < 0 {
		return 0, false
	}
	size, err := strconv.Atoi(strings.TrimSuffix(string(line[at+len(key):]), "}\n"))
	return size, err == nil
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
	err = json.Unmarshal(line[crcLen:], &r)
	if err == nil && r.Version > version {
		err = ErrNewer
	}
	return r, err
}

// hasType reports whether a line is a record of the given type. It is much cheaper than decoding the line.
func hasType(line []byte, kind string) bool {
	_, rest, _ := bytes.Cut(line, []byte(`"type":"`))
	return bytes.HasPrefix(rest, []byte(kind+`"`))
}

func hashLine(line []byte) string {
	sum := sha256.Sum256(line)
	return hex.EncodeToString(sum[:])
}

// split returns the intact lines that a segment starts with, and their total length. If the length is less than
// len(data) and err is nil, the rest is a torn tail.
func split(file string, data []byte) (lines [][]byte, length int, err error) {
	for line := range bytes.Lines(data) {
		if !intact(line) {
			break
		}
		lines = append(lines, line)
		length += len(line)
	}
	if !couldBeTorn(data[length:], length) {
		return lines, length, &DamageError{file, length, "a record fails its checksum"}
	}
	return lines, length, nil
}

// couldBeTorn reports whether a crash can explain the tail of a segment, whose first bad record is at offset.
func couldBeTorn(tail []byte, offset int) bool {
	for line := range bytes.Lines(tail) {
		if !lineCouldBeTorn(line, offset) {
			return false
		}
	}
	// A lone zero before whole records is far likelier a flipped bit than a lost page.
	return !hasSurvivors(tail) || bytes.Contains(tail, []byte{0, 0})
}

func lineCouldBeTorn(line []byte, tear int) bool {
	if record := survivor(line); record != nil {
		// Pages reach the disk in any order, but only those that were never synced can be missing.
		synced, said := syncedBefore(record)
		return said && synced <= tear
	}
	// A tear loses the end of a write or leaves zeros. It doesn't alter bytes.
	last := len(line) - 1
	altered := line[last] == '\n' && bytes.IndexByte(line, 0) < 0
	alteredNewline := line[last] != 0 && intact(append(line[:last:last], '\n'))
	return !altered && !alteredNewline
}

// survivor returns the intact record that a line ends with, after any zeros; nil if there is none.
func survivor(line []byte) []byte {
	record := line[bytes.LastIndexByte(line, 0)+1:]
	if !intact(record) {
		return nil
	}
	return record
}

func hasSurvivors(tail []byte) bool {
	for line := range bytes.Lines(tail) {
		if survivor(line) != nil {
			return true
		}
	}
	return false
}

// End identifies the end of a log, by the number and the hash of its last record.
type End struct {
	Seq  int64  `json:"seq"`
	Hash string `json:"hash"`
}

// follow decodes line, checks that it continues the chain from e, and advances e. A zero End accepts any record, since
// the start of a log may have expired.
func (e *End) follow(file string, offset int, line []byte) (Record, error) {
	r, err := decode(line)
	switch {
	case errors.Is(err, ErrNewer):
		return r, err
	case err != nil:
		return r, &DamageError{file, offset, err.Error()}
	case e.Seq != 0 && r.Seq != e.Seq+1:
		return r, &DamageError{file, offset, fmt.Sprintf("record %d follows record %d", r.Seq, e.Seq)}
	case e.Seq != 0 && r.Prev != e.Hash:
		return r, &DamageError{file, offset, fmt.Sprintf("record %d was altered", e.Seq)}
	}
	*e = End{r.Seq, hashLine(line)}
	return r, nil
}
