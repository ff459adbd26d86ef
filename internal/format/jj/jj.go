// Package jj reads the little that a merge needs to know about a Jujutsu (jj) repository.
//
// jj keeps a log of operations. Every jj command, even jj status, first records the working copy as an automatic
// operation. If the user and a task have each made one, keeping both leaves jj with a stale working copy. An automatic
// operation holds nothing that the next command would not record again from the files and from git, so a merge that
// recognises one can drop it.
package jj

import (
	"encoding/binary"
	"slices"
	"strings"
)

// These paths are relative to the top of a working copy.
const (
	Dir        = "/.jj"
	Checkout   = Dir + "/working_copy/checkout" // names the operation that the files are from
	Operations = Dir + "/repo/op_store/operations"
)

// These are field numbers in jj's protocol buffers: an operation's metadata, and the description in the metadata.
const (
	fieldMetadata    = 3
	fieldDescription = 3
)

// IsAutomatic reports whether a stored operation is one that jj makes by itself, before any command.
func IsAutomatic(operation []byte) bool {
	description := string(field(field(operation, fieldMetadata), fieldDescription))
	return slices.Contains([]string{"snapshot working copy", "import git refs", "import git head"}, description)
}

// field returns the first field of a message that has the given number, if that field is a string or a message. The
// protobuf module could do this, but importing it makes every start of the program read its own executable.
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

// IsRecord reports whether a path, relative to the top of a working copy, is one that jj writes to record an operation.
func IsRecord(path string) bool {
	dirs := []string{"/working_copy/", "/repo/op_heads/", "/repo/op_store/", "/repo/index/", "/repo/store/extra/"}
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(path, Dir+dir) })
}
