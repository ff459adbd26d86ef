// Package jj reads the little that a merge needs to know of a Jujutsu repository.
//
// Every jj command first records the working copy as an operation, even jj status.
// Such an operation holds nothing that the next command would not record again from the
// files and from git. Two of them on different sides leave jj with a stale working copy.
package jj

import (
	"encoding/binary"
	"slices"
	"strings"
)

// Paths within a working copy.
const (
	Dir        = "/.jj"
	Checkout   = Dir + "/working_copy/checkout" // names the operation that the files are from
	Operations = Dir + "/repo/op_store/operations"
)

// Fields of jj's protocol buffers: of an operation, and of its metadata.
const (
	fieldMetadata    = 3
	fieldDescription = 3
)

// IsAutomatic reports whether a stored operation is one that jj makes by itself, before any command.
func IsAutomatic(operation []byte) bool {
	description := string(field(field(operation, fieldMetadata), fieldDescription))
	return slices.Contains([]string{"snapshot working copy", "import git refs", "import git head"}, description)
}

// field returns a message's first field of a number, if that is a string or a message.
// The protobuf module would do this, but it reads the program's own file whenever that starts.
func field(message []byte, number uint64) []byte {
	const (
		varint    = 0
		delimited = 2
	)
	for len(message) > 0 {
		tag, tagSize := binary.Uvarint(message)
		if tagSize <= 0 {
			return nil
		}
		value, valueSize := binary.Uvarint(message[tagSize:])
		if valueSize <= 0 {
			return nil
		}
		message = message[tagSize+valueSize:]
		switch kind := tag & 7; {
		case kind == varint:
		case kind != delimited || value > uint64(len(message)):
			return nil
		case tag>>3 == number:
			return message[:value]
		default:
			message = message[value:]
		}
	}
	return nil
}

// IsRecord reports whether a path within a working copy is among those that an operation writes.
func IsRecord(path string) bool {
	dirs := []string{"/working_copy/", "/repo/op_heads/", "/repo/op_store/", "/repo/index/", "/repo/store/extra/"}
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(path, Dir+dir) })
}
