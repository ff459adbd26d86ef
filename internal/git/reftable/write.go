package reftable

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
)

const (
	restartInterval = 16
	// Git reads no more than the block size of a log block, and deflating can make one a little longer.
	deflateMargin = 32
)

// record is a key and its encoded value.
type record struct {
	key       string
	valueType byte
	value     []byte
}

// writer lays blocks out as git does.
type writer struct {
	header
	out      bytes.Buffer
	padding  int // owed by the last block, if another follows
	deflater *zlib.Writer
}

// writeTable encodes records that are in order of key.
func writeTable(h header, refs, logs []record) ([]byte, error) {
	w := writer{header: h}
	var at positions
	var err error
	at.refIndex, err = w.writeSection(refBlock, refs)
	if err != nil {
		return nil, err
	}
	w.padding = 0 // log blocks are never aligned
	if len(logs) > 0 {
		at.logs = uint64(w.out.Len())
	}
	at.logIndex, err = w.writeSection(logBlock, logs)
	if err != nil {
		return nil, err
	}
	return append(w.out.Bytes(), h.encodeFooter(at)...), nil
}

// writeSection writes records, and then levels of index until one block leads to them all.
func (w *writer) writeSection(kind byte, records []record) (indexAt uint64, _ error) {
	blocks, err := w.writeBlocks(kind, records)
	for err == nil && len(blocks) > 1 {
		indexAt = uint64(w.out.Len() + w.padding)
		below := blocks
		blocks, err = w.writeBlocks(indexBlock, below)
		if len(blocks) == len(below) {
			break // keys so long that a level gains nothing; git then searches the top one block by block
		}
	}
	return indexAt, err
}

// writeBlocks returns an index record for each block that it writes: its last key, and its position.
func (w *writer) writeBlocks(kind byte, records []record) (index []record, _ error) {
	for len(records) > 0 {
		w.out.Write(make([]byte, w.padding))
		position := uint64(w.out.Len())
		var block []byte
		if position == 0 {
			block = w.header.encode()
		}
		recordsAt := len(block) + blockHeaderSize
		content, count := w.fillBlock(kind, recordsAt, records)
		if count == 0 {
			name, _, _ := strings.Cut(records[0].key, "\x00")
			return nil, fmt.Errorf("a record for %q does not fit in a block of %d bytes", name, w.blockSize)
		}
		size := recordsAt + len(content)
		block = appendUint24(append(block, kind), size)
		w.out.Write(block)
		if kind == logBlock {
			w.deflate(content)
		} else {
			w.out.Write(content)
			w.padding = w.blockSize - size
		}
		index = append(index, record{key: records[count-1].key, value: appendVarint(nil, position)})
		records = records[count:]
	}
	return index, nil
}

// fillBlock encodes as many of the records as fit, and their restarts.
func (w *writer) fillBlock(kind byte, recordsAt int, records []record) (content []byte, count int) {
	room := w.blockSize - recordsAt - restartCountSize
	if kind == logBlock {
		room -= deflateMargin
	}
	var restarts []byte
	for count < min(len(records), math.MaxUint16*restartInterval) {
		previous := ""
		newRestarts := restarts
		if count%restartInterval == 0 {
			newRestarts = appendUint24(restarts, recordsAt+len(content))
		} else {
			previous = records[count-1].key
		}
		newContent := appendRecord(content, records[count], previous)
		if len(newContent)+len(newRestarts) > room {
			break
		}
		content = newContent
		restarts = newRestarts
		count++
	}
	content = append(content, restarts...)
	return binary.BigEndian.AppendUint16(content, uint16(len(restarts)/restartSize)), count
}

func appendRecord(out []byte, r record, previous string) []byte {
	shared := 0
	for shared < min(len(previous), len(r.key)) && previous[shared] == r.key[shared] {
		shared++
	}
	rest := r.key[shared:]
	out = appendVarint(out, uint64(shared))
	out = appendVarint(out, uint64(len(rest))<<valueTypeBits|uint64(r.valueType))
	out = append(out, rest...)
	return append(out, r.value...)
}

// deflate can't fail, since it writes to memory.
func (w *writer) deflate(content []byte) {
	if w.deflater == nil {
		w.deflater = zlib.NewWriter(&w.out)
	}
	w.deflater.Reset(&w.out)
	w.deflater.Write(content)
	w.deflater.Close()
}
