package reftable

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// The types of a log record's value.
const (
	logDeleted = 0
	logUpdated = 1
)

const updateIndexSize = 8

// logEntry is one line of a log.
type logEntry struct {
	old, new    string
	name, email string
	time        uint64
	// The specification calls for minutes, but git stores the digits: -0330 is -330. This follows git.
	zone    int16
	message string
}

// logKey inverts the update index, so that a ref's newest entry sorts first.
func logKey(name string, index uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(name+"\x00"), ^index))
}

func parseLogKey(key string) (name string, index uint64, _ error) {
	name, inverted, _ := strings.Cut(key, "\x00")
	if len(inverted) != updateIndexSize {
		return "", 0, errors.New("the key of a log entry is malformed")
	}
	return name, ^binary.BigEndian.Uint64([]byte(inverted)), checkName(name)
}

func takeLogEntry(in *cursor, hashSize int) (e logEntry) {
	e.old = in.object(hashSize)
	e.new = in.object(hashSize)
	e.name = without(in.text(), "<>\n\x00")
	e.email = without(in.text(), "<>\n\x00")
	e.time = in.varint()
	e.zone = int16(in.fixed(2))
	message := strings.TrimRight(without(in.text(), "\x00"), "\n")
	e.message = strings.ReplaceAll(message, "\n", " ")
	return e
}

// without drops bytes that git never writes in a field, and that would let it pass for other fields or lines.
func without(field, unwanted string) string {
	for _, char := range unwanted {
		field = strings.ReplaceAll(field, string(char), "")
	}
	return field
}

// isMarker reports whether the entry only says that the log exists.
func (e logEntry) isMarker() bool {
	return strings.Trim(e.old, "0") == "" && strings.Trim(e.new, "0") == ""
}

// line returns the entry as the files backend stores it.
func (e logEntry) line() string {
	line := fmt.Sprintf("%s %s %s <%s> %d %+05d", e.old, e.new, e.name, e.email, e.time, e.zone)
	if e.message == "" {
		return line + "\n"
	}
	return line + "\t" + e.message + "\n"
}

func parseLogLine(line string) (logEntry, error) {
	var e logEntry
	rest := strings.TrimSuffix(line, "\n")
	e.old, rest, _ = strings.Cut(rest, " ")
	e.new, rest, _ = strings.Cut(rest, " ")
	e.name, rest, _ = strings.Cut(rest, " <")
	e.email, rest, _ = strings.Cut(rest, "> ")
	rest, e.message, _ = strings.Cut(rest, "\t")
	timeText, zoneText, _ := strings.Cut(rest, " ")
	time, timeErr := strconv.ParseUint(timeText, 10, 64)
	zone, zoneErr := strconv.ParseInt(zoneText, 10, 16)
	wouldChange := strings.ContainsAny(e.name+e.email, "<>") || strings.Contains(line, "\x00")
	if timeErr != nil || zoneErr != nil || wouldChange || e.isMarker() {
		return logEntry{}, fmt.Errorf("%q is not a log entry", line)
	}
	e.time = time
	e.zone = int16(zone)
	return e, nil
}

func (e logEntry) record(key string, h header) (record, error) {
	value, err := appendObjects(nil, h.hashSize, e.old, e.new)
	if err != nil {
		return record{}, err
	}
	value = appendText(value, e.name)
	value = appendText(value, e.email)
	value = appendVarint(value, e.time)
	value = binary.BigEndian.AppendUint16(value, uint16(e.zone))
	// Git cuts its own messages here. It could never compact a table with a record that overflows a block.
	message := e.message[:min(len(e.message), h.blockSize/2)]
	value = appendText(value, message+"\n")
	return record{key: key, valueType: logUpdated, value: value}, nil
}
