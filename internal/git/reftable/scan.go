package reftable

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
)

// The kinds of block.
const (
	refBlock    = 'r'
	logBlock    = 'g'
	indexBlock  = 'i'
	objectBlock = 'o'
)

const (
	blockHeaderSize  = 4 // a kind and a length
	restartSize      = 3
	restartCountSize = 2
	valueTypeBits    = 3 // they share a varint with the length of the rest of the key
)

// Shared prefixes and deflation both let a few bytes stand for many. Real tables expand far less than this allows.
const (
	baseAllowance    = 32 << 20
	allowancePerByte = 256
	maxAllowance     = 1 << 30
	costOfRecord     = 128 // about what it takes to keep one, apart from its text
)

var errTooLarge = errors.New("it expands to too much data")

// allowance is the number of bytes that reading may still produce.
type allowance int64

func allowanceFor(tables []table) allowance {
	total := allowance(baseAllowance)
	for _, t := range tables {
		total += allowancePerByte * allowance(len(t.body))
	}
	return min(total, maxAllowance)
}

func (a *allowance) spend(size int) error {
	*a -= allowance(size)
	if *a < 0 {
		return errTooLarge
	}
	return nil
}

// table is a table whose header and footer are sound.
type table struct {
	header
	positions
	body []byte // all but the footer
}

func openTable(data []byte) (table, error) {
	h, err := parseHeader(data)
	if err != nil {
		return table{}, err
	}
	body, at, err := h.cutFooter(data)
	return table{header: h, positions: at, body: body}, err
}

// scanner visits the records of one section of a table.
type scanner struct {
	table
	allowance *allowance
	// visit must take the record's value from in, and may fail it.
	visit func(key string, valueType byte, in *cursor)

	lastKey  string
	inflater io.ReadCloser // kept from block to block, since it is costly to make
}

// scan reads the blocks of one kind, from start until another kind follows.
func (s *scanner) scan(kind byte, start int) error {
	for {
		// The first block counts the table's header as a part of itself.
		kindAt := max(start, s.header.size())
		if kindAt >= len(s.body) {
			return nil
		}
		switch s.body[kindAt] {
		case kind:
		case refBlock, logBlock, indexBlock, objectBlock:
			return nil
		default:
			return errors.New("a block is of no known kind")
		}
		in := cursor{rest: s.body[kindAt+1:]}
		size := int(in.fixed(3))
		recordsAt := kindAt + blockHeaderSize - start
		if in.err != nil || size < recordsAt+restartCountSize {
			return errCutShort
		}
		content, err := s.takeContent(kind, size-recordsAt, &in)
		if err != nil {
			return err
		}
		if err := s.scanBlock(content, recordsAt); err != nil {
			return err
		}
		isPadded := kind != logBlock && size < s.blockSize && len(in.rest) > 0 && in.rest[0] == 0
		if isPadded {
			start += s.blockSize
		} else {
			start = len(s.body) - len(in.rest)
		}
	}
}

// takeContent takes what follows a block's header. A log block gives its size as it is when inflated.
func (s *scanner) takeContent(kind byte, size int, in *cursor) ([]byte, error) {
	if kind != logBlock {
		content := in.take(uint64(size))
		return content, in.err
	}
	// Once for the block, and once for the text that is kept from it.
	if err := s.allowance.spend(2 * size); err != nil {
		return nil, err
	}
	deflated := bytes.NewReader(in.rest)
	content, err := s.inflate(deflated, size)
	if err != nil {
		return nil, fmt.Errorf("a log block can't be inflated: %w", err)
	}
	in.take(uint64(len(in.rest) - deflated.Len()))
	return content, nil
}

func (s *scanner) inflate(deflated *bytes.Reader, size int) (content []byte, err error) {
	if s.inflater == nil {
		s.inflater, err = zlib.NewReader(deflated)
	} else {
		err = s.inflater.(zlib.Resetter).Reset(deflated, nil)
	}
	if err != nil {
		return nil, err
	}
	// Asking for one byte more reaches the end of the stream, where its checksum is.
	content, err = io.ReadAll(io.LimitReader(s.inflater, int64(size)+1))
	if err == nil && len(content) != size {
		return nil, errors.New("its length is wrong")
	}
	return content, err
}

// scanBlock visits a block's records. Restarts count from the block's start, which is recordsAt before content.
func (s *scanner) scanBlock(content []byte, recordsAt int) error {
	records, restarts, err := cutRestarts(content)
	if err != nil {
		return err
	}
	in := cursor{rest: records}
	previous := ""
	for len(in.rest) > 0 {
		offset := recordsAt + len(records) - len(in.rest)
		if len(restarts) > 0 && restarts[0] == offset {
			restarts = restarts[1:]
			previous = ""
		}
		key, valueType := takeKey(&in, previous)
		if in.err != nil {
			return in.err
		}
		// Git searches where this scans, so disorder would show the two of them different refs.
		if key <= s.lastKey {
			return errors.New("its records are out of order")
		}
		if err := s.allowance.spend(len(key) + costOfRecord); err != nil {
			return err
		}
		s.visit(key, valueType, &in)
		s.lastKey = key
		previous = key
	}
	if in.err == nil && len(restarts) > 0 {
		return errors.New("a restart is not at a record")
	}
	return in.err
}

func cutRestarts(content []byte) (records []byte, restarts []int, _ error) {
	countAt := len(content) - restartCountSize
	in := cursor{rest: content[countAt:]}
	count := int(in.fixed(restartCountSize))
	listAt := countAt - count*restartSize
	if count == 0 || listAt <= 0 {
		return nil, nil, errors.New("a block has no records, or no restart")
	}
	in = cursor{rest: content[listAt:]}
	for range count {
		restarts = append(restarts, int(in.fixed(restartSize)))
	}
	return content[:listAt], restarts, nil
}

func takeKey(in *cursor, previous string) (key string, valueType byte) {
	shared := in.varint()
	lengthAndType := in.varint()
	rest := in.take(lengthAndType >> valueTypeBits)
	if shared > uint64(len(previous)) {
		in.fail(errors.New("a key shares more than the one before it has"))
		return "", 0
	}
	return previous[:shared] + string(rest), byte(lengthAndType & (1<<valueTypeBits - 1))
}
