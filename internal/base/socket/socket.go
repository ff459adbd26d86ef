// Package socket reaches Unix sockets whose paths may be too long for an address.
package socket

import (
	"net"
	"os"

	"github.com/ws/ws/internal/base/fsx"
)

// addressIn returns a short address for the socket at path, which leads through the descriptor of its directory.
// An address holds only 107 bytes, and a path in the state directory can be longer.
func addressIn(dir *os.File, path string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fsx.FdPath(int(dir.Fd())) + "/" + fsx.Base(path)}
}

// Dial connects to the Unix socket at path.
func Dial(path string) (*net.UnixConn, error) {
	dir, err := os.Open(fsx.Parent(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return net.DialUnix("unix", nil, addressIn(dir, path))
}

// Listen makes a Unix socket at path, replacing any old one. Closing the listener does not delete the socket's file.
func Listen(path string) (net.Listener, error) {
	dir, err := os.Open(fsx.Parent(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	_ = fsx.Disk.Remove(path) // if it stays, listening fails
	listener, err := net.ListenUnix("unix", addressIn(dir, path))
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // by then the address means something else
	return listener, nil
}
