package mount

import (
	"math"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// rawServer stands between the kernel and go-fuse's tree of nodes, for what the methods of a node can't see or say.
type rawServer struct {
	fuse.RawFileSystem
	fs *filesystem
}

// Lookup lets the kernel remember a missing name if node.Lookup has set a time for that. The protocol's way to say so
// is a success without a node.
func (r rawServer) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	status := r.RawFileSystem.Lookup(cancel, in, name, out)
	if status == fuse.ENOENT && out.EntryTimeout() > 0 {
		return fuse.OK
	}
	return status
}

// Rename keeps settle from seeing the nodes between node.Rename and the moment at which go-fuse moves them.
func (r rawServer) Rename(cancel <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	if r.fs.callers.isTask(in.Pid) { // before any lock, as in serve
		return fuse.EACCES
	}
	r.fs.renaming.Lock()
	defer r.fs.renaming.Unlock()
	return r.RawFileSystem.Rename(cancel, in, oldName, newName)
}

// fromMapping is the process ID given to a write that the kernel makes for a page of a memory-mapped file, so that
// handle.Write can recognise it. go-fuse passes a request's process on to a handle, but not the request's flags.
const fromMapping = math.MaxUint32

func (r rawServer) Write(cancel <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	return r.RawFileSystem.Write(cancel, marked(in), data)
}

func (r rawServer) Writev(cancel <-chan struct{}, in *fuse.WriteIn, data [][]byte) (uint32, fuse.Status) {
	return r.RawFileSystem.Writev(cancel, marked(in), data)
}

func marked(in *fuse.WriteIn) *fuse.WriteIn {
	if in.WriteFlags&fuse.WRITE_CACHE != 0 {
		in.Pid = fromMapping
	}
	return in
}
