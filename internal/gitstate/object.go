//go:build unix

package gitstate

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/ws/ws/internal/fsx"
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
func (m *merger) addBlob(hashSize int, data []byte) (string, error) {
	raw := hashObject(hashSize, "blob", data)
	name := hex.EncodeToString(raw)
	path := m.store + "/objects/" + name[:2] + "/" + name[2:]
	if fsx.Probe(path).Exists() {
		return string(raw), nil
	}
	var stored bytes.Buffer
	deflater := zlib.NewWriter(&stored)
	_, err := deflater.Write(slices.Concat(objectHeader("blob", data), data))
	if err := errors.Join(err, deflater.Close()); err != nil {
		return "", err
	}
	m.derived[path] = true
	return string(raw), m.write(path, overlay.WithData(0o444, stored.Bytes()))
}
