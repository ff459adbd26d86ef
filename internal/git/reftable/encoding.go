package reftable

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
)

var errCutShort = errors.New("it is cut short")

// A varint holds seven bits a byte, highest first. Each byte that is followed by another
// counts one more than it says, so that no number has two spellings.
const (
	varintBits = 7
	varintMore = 1 << varintBits
	varintMask = varintMore - 1
)

// cursor takes fields off the front of some bytes. After a failure it gives only zero
// values, so that err needs one check for a whole record.
type cursor struct {
	rest []byte
	err  error
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.rest = nil
}

func (c *cursor) take(size uint64) []byte {
	if size > uint64(len(c.rest)) {
		c.fail(errCutShort)
		return nil
	}
	taken := c.rest[:size]
	c.rest = c.rest[size:]
	return taken
}

// fixed takes a big-endian number of size bytes.
func (c *cursor) fixed(size uint64) (number uint64) {
	for _, b := range c.take(size) {
		number = number<<8 | uint64(b)
	}
	return number
}

func (c *cursor) varint() uint64 {
	last := c.fixed(1)
	number := last & varintMask
	for last&varintMore != 0 {
		if number >= math.MaxUint64>>varintBits {
			c.fail(errors.New("a number is too large"))
			return 0
		}
		last = c.fixed(1)
		number = (number+1)<<varintBits | last&varintMask
	}
	return number
}

// text takes a length, and that many bytes.
func (c *cursor) text() string { return string(c.take(c.varint())) }

// object takes an object's name, and returns it in hex.
func (c *cursor) object(hashSize int) string { return hex.EncodeToString(c.take(uint64(hashSize))) }

func appendUint24(out []byte, number int) []byte {
	return append(out, byte(number>>16), byte(number>>8), byte(number))
}

func appendVarint(out []byte, number uint64) []byte {
	start := len(out)
	out = append(out, byte(number&varintMask))
	for number >= varintMore {
		number = number>>varintBits - 1
		out = append(out, byte(number&varintMask|varintMore))
	}
	slices.Reverse(out[start:])
	return out
}

func appendText(out []byte, text string) []byte {
	out = appendVarint(out, uint64(len(text)))
	return append(out, text...)
}

// appendObjects appends the objects' names, which are given in hex.
func appendObjects(out []byte, hashSize int, objects ...string) ([]byte, error) {
	for _, object := range objects {
		raw, err := hex.DecodeString(object)
		if err != nil || len(raw) != hashSize {
			return nil, fmt.Errorf("%q is not an object name of %d hex digits", object, 2*hashSize)
		}
		out = append(out, raw...)
	}
	return out, nil
}
