package stray

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"io"
	"os"
	"sort"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitrepo"
)

// holders returns the files of the git directory dir that hold a blob: the loose object, and packs. A file that only
// the snapshots' mirror still has counts too, under its path in dir.
func (s Search) holders(dir, blob string) (files []string) {
	objects := dir + "/objects"
	for _, store := range []string{objects, s.Mirror(objects)} {
		if store == "" {
			continue
		}
		if fsx.Probe(gitrepo.LoosePath(store, blob)).Exists() {
			files = append(files, gitrepo.LoosePath(objects, blob))
		}
		names, _ := fsx.Disk.ReadDir(store + "/pack") // there may be no packs
		for _, name := range names {
			if pack, isIndex := strings.CutSuffix(name, ".idx"); isIndex && lists(store+"/pack/"+name, blob) {
				files = append(files, objects+"/pack/"+pack+".pack")
			}
		}
	}
	return files
}

// isNeeded reports whether a file is a pack that the real repository has, and so holds objects that git needs.
func isNeeded(file string) bool { return strings.HasSuffix(file, ".pack") && fsx.Probe(file).Exists() }

// coverable returns the files that hold a blob and can be hidden from a task without breaking its git.
func (s Search) coverable(dir, blob string) (files []string) {
	for _, file := range s.holders(dir, blob) {
		if isNeeded(file) {
			continue
		}
		files = append(files, file)
		if pack, isPack := strings.CutSuffix(file, ".pack"); isPack {
			files = append(files, pack+".idx")
		}
	}
	return files
}

// Exposed returns the name of a file whose stray blob can't be hidden, because git gc has packed it with other objects.
// It returns "" if the latest searches have found no such blob.
func (s Search) Exposed() string {
	for dir, found := range s.recall() {
		for blob, name := range found.Stray {
			for _, file := range s.holders(dir, blob) {
				if isNeeded(file) {
					return name
				}
			}
		}
	}
	return ""
}

// lists reports whether a pack's index, of version 2, has an object. Asking git would not tell which pack has the
// object, and in a partial clone could send the object's name to the remote.
func lists(index, object string) bool {
	const lastCount, firstName = 8 + 255*4, 8 + 256*4
	file, err := os.Open(index)
	if err != nil {
		return false
	}
	defer file.Close()
	at := func(offset, size int) []byte {
		data := make([]byte, size)
		_, _ = file.ReadAt(data, int64(offset)) // an index that is cut short lists nothing more
		return data
	}
	wanted, _ := hex.DecodeString(object)
	count := int(binary.BigEndian.Uint32(at(lastCount, 4)))
	_, found := sort.Find(count, func(i int) int {
		return bytes.Compare(wanted, at(firstName+i*len(wanted), len(wanted)))
	})
	return found
}

// blobReader reads blobs through one git, which starts at the first read.
type blobReader struct {
	*gitcmd.Dialog
	err error // the first failure
}

func newBlobReader(ctx context.Context, git gitcmd.Git) *blobReader {
	return &blobReader{Dialog: git.Dialog(ctx, "cat-file", "--batch")}
}

// read returns the content of a blob of a known size; "" if the blob is too large to search.
func (r *blobReader) read(blob string, size int) string {
	if size > largest || r.err != nil {
		return ""
	}
	content := make([]byte, size+1) // git ends the content with a newline
	r.err = r.Ask(blob+"\n", func(answer *bufio.Reader) error {
		_, headerErr := answer.ReadString('\n')
		_, err := io.ReadFull(answer, content)
		return cmp.Or(headerErr, err)
	})
	return string(content[:size])
}
