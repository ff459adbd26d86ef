package reftable

import (
	"fmt"
	"strings"
)

// The types of a ref record's value.
const (
	refDeleted  = 0
	refToObject = 1
	refToTag    = 2 // an annotated tag, and the object that it leads to
	refSymbolic = 3
)

const symbolicPrefix = "ref: "

// ref is the value of a ref record. The zero ref is a tombstone.
type ref struct {
	value  string // as Stack.Refs gives it
	peeled string
}

// checkName refuses what can't be a key, or would be cut short where git reads it as a C string.
func checkName(name string) error {
	if name == "" || strings.ContainsAny(name, "\x00\n") {
		return fmt.Errorf("%q can't be the name of a ref", name)
	}
	return nil
}

func takeRef(in *cursor, valueType byte, hashSize int) (r ref) {
	in.varint() // its update index: the order of the tables decides which record counts
	switch valueType {
	case refDeleted:
	case refToObject:
		r.value = in.object(hashSize)
	case refToTag:
		r.value = in.object(hashSize)
		r.peeled = in.object(hashSize)
	case refSymbolic:
		target := in.text()
		if err := checkName(target); err != nil {
			in.fail(err)
		}
		r.value = symbolicPrefix + target
	default:
		in.fail(fmt.Errorf("a ref has the unknown type %d", valueType))
	}
	return r
}

// record encodes the ref as one that was set at the table's last update index.
func (r ref) record(name string, h header) (record, error) {
	out := record{key: name, value: appendVarint(nil, h.maxIndex-h.minIndex)}
	target, isSymbolic := strings.CutPrefix(r.value, symbolicPrefix)
	var err error
	switch {
	case r.value == "":
		out.valueType = refDeleted
	case isSymbolic:
		out.valueType = refSymbolic
		out.value = appendText(out.value, target)
		err = checkName(target)
	case r.peeled != "":
		out.valueType = refToTag
		out.value, err = appendObjects(out.value, h.hashSize, r.value, r.peeled)
	default:
		out.valueType = refToObject
		out.value, err = appendObjects(out.value, h.hashSize, r.value)
	}
	return out, err
}
