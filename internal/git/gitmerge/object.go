package gitmerge

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/overlay"
)

func objectHeader(kind string, data []byte) []byte {
	return fmt.Appendf(nil, "%s %d\x00", kind, len(data))
}

// hashObject returns the raw name of an object, in a repository whose names have hashSize bytes.
func hashObject(hashSize int, kind string, data []byte) []byte {
	hash := sha1.New()
	if hashSize == sha256.Size {
		hash = sha256.New()
	}
	hash.Write(objectHeader(kind, data))
	hash.Write(data)
	return hash.Sum(nil)
}

// addBlob has the merge write a loose object, and returns its raw name.
func (m *merger) addBlob(hashSize int, data []byte) string {
	raw := hashObject(hashSize, "blob", data)
	name := hex.EncodeToString(raw)
	m.made[name] = true
	path := m.path + "/objects/" + name[:2] + "/" + name[2:]
	if gitdir.IsReal(path) {
		return string(raw)
	}
	var stored bytes.Buffer
	deflater := zlib.NewWriter(&stored)
	_, _ = deflater.Write(slices.Concat(objectHeader("blob", data), data)) // a buffer takes anything
	_ = deflater.Close()
	m.addObject(path, overlay.WithData(0o444, stored.Bytes()))
	return string(raw)
}
