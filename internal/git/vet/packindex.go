package vet

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"sort"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
)

// packIndex is the sorted names of a pack's objects, read from an index of version 2. The file is mapped, since it can
// be hundreds of megabytes.
type packIndex struct {
	mapped, names []byte
	hashSize      int
}

func openIndex(path string, hashSize int) (packIndex, error) {
	const magic, lastCount, firstName = "\xfftOc\x00\x00\x00\x02", 8 + 255*4, 8 + 256*4
	file, err := fsx.Disk.Open(path, unix.O_RDONLY)
	if err != nil {
		return packIndex{}, err
	}
	defer file.Close()
	mapped, err := unix.Mmap(fsx.Descriptor(file), 0, int(fsx.Probe(path).Size), unix.PROT_READ, unix.MAP_PRIVATE)
	index := packIndex{mapped: mapped, hashSize: hashSize}
	if err == nil && len(mapped) >= firstName && bytes.HasPrefix(mapped, []byte(magic)) {
		if end := firstName + hashSize*int(binary.BigEndian.Uint32(mapped[lastCount:])); end <= len(mapped) {
			index.names = mapped[firstName:end]
			return index, nil
		}
	}
	index.close()
	return packIndex{}, fmt.Errorf("%s is no index of a pack", text.Path(path))
}

func (x packIndex) close() { _ = unix.Munmap(x.mapped) } // it fails only if nothing is mapped

func (x packIndex) has(object string) bool {
	wanted, _ := hex.DecodeString(object)
	_, found := sort.Find(len(x.names)/x.hashSize, func(i int) int {
		return bytes.Compare(wanted, x.names[i*x.hashSize:][:x.hashSize])
	})
	return found
}

// listsOnly reports whether the index at path can be read, and has no object but some sorted ones.
func listsOnly(path string, hashSize int, objects []string) bool {
	index, err := openIndex(path, hashSize)
	if err != nil {
		return false
	}
	defer index.close()
	for name := range slices.Chunk(index.names, hashSize) {
		if _, found := slices.BinarySearch(objects, hex.EncodeToString(name)); !found {
			return false
		}
	}
	return true
}
